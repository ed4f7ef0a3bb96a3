-- For wrk: posts the numbered files of a directory in turn, and prints one line of JSON.
local requests, latest = {}, 0

function init(arguments)
  while true do
    local file = io.open(arguments[1] .. "/" .. #requests + 1, "rb")
    if not file then break end
    local body = file:read("*a")
    file:close()
    local headers = {["Inference-Header-Content-Length"] = body:find("\n", 1, true)}
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  latest = latest % #requests + 1
  return requests[latest]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p99_ms": %f, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
