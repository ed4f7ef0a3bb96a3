import json

from support import run_python


def test_auto_takes_clblast_only_when_allowed(opencl, tmp_path):
    profile = tmp_path / "slow_cpu.json"
    profile.write_text(json.dumps({"cpu": {"launch_seconds": 1}}))
    script = """
        import numpy as np, qrt
        layer = qrt.Linear(np.full((2, 3), 2, np.float32))
        for allow in (None, True, False):
            if allow is not None:
                qrt.set_allow_inexact(allow)
            y = layer(np.ones((1, 3), np.float32))
            print(qrt.get_allow_inexact(), qrt.last_placement().device, np.asarray(y).sum())
    """
    printed = run_python(script, QRT_PROFILE=str(profile), QRT_DEVICE="")
    assert printed.splitlines() == ["False cpu 12.0", f"True {opencl} 12.0", "False cpu 12.0"]
