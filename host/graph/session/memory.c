/* How much memory a session may take, and what it keeps from one run to the next. */
#include "graph/session/session.h"

/* The rest is for the model, the inputs, other sessions and the app. */
#define DEFAULT_SHARE_OF_MEMORY 2

qrt_status qrt_session_set_memory_limit(qrt_session *session, size_t bytes)
{
    QRT_CLAIM_SESSION(session);
    const qrt_device *cpu = session->stream->context->devices[QRT_CPU_INDEX];
    session->memory_limit = bytes ? bytes : qrt_usable_memory(cpu) / DEFAULT_SHARE_OF_MEMORY;
    return QRT_OK;
}

size_t qrt_session_memory_limit(const qrt_session *session)
{
    return session ? session->memory_limit : 0;
}

static void drop_result(qrt_session *session, size_t output)
{
    qrt_release_tensors(&session->results[output], 1);
}

qrt_status qrt_session_ready_result(qrt_session *session, size_t output, const qrt_form *like)
{
    qrt_form form = *like;
    QRT_TRY(qrt_form_row_major(&form));
    qrt_tensor **result = &session->results[output];
    qrt_demand *demand = &session->result_demands[output];
    const size_t bytes = qrt_form_bytes(&form), held = *result ? (*result)->buffer->bytes : 0;
    qrt_demand_note(demand, bytes);
    /* The caller may keep a small result for long, so it must not lie in a large request's block.
     */
    if (bytes < held / 2 && !qrt_demand_allows(demand, held))
        drop_result(session, output);
    const qrt_tensor *old = *result;
    if (!old || !qrt_refs_unique(&old->refs) || !qrt_refs_unique(&old->buffer->refs) ||
        held < bytes) {
        qrt_buffer *buffer;
        const size_t capacity = old ? bytes : QRT_MAX(bytes, demand->reserved);
        drop_result(session, output);
        QRT_TRY(qrt_buffer_create(NULL, capacity, &buffer));
        QRT_TRY(qrt_tensor_over(buffer, 0, &form, result));
    }
    form.data = (*result)->info.data;
    form.device = (*result)->info.device;
    form.read_only = false;
    (*result)->info = form;
    return QRT_OK;
}

void qrt_session_review_memory(qrt_session *session, qrt_review review)
{
    qrt_plan_review_memory(session->plan, review);
    for (size_t i = 0; i < qrt_session_ports(session)->output_count; i++) {
        const qrt_tensor *result = session->results[i];
        if (qrt_demand_review(&session->result_demands[i], result ? result->buffer->bytes : 0,
                              review))
            drop_result(session, i);
    }
}

qrt_status qrt_session_trim(qrt_session *session)
{
    QRT_CLAIM_SESSION(session);
    QRT_CLAIM_STREAM(session->stream);
    QRT_TRY(qrt_stream_finish(session->stream));
    qrt_session_review_memory(session, QRT_AT_TRIM);
    qrt_stream_review_memory(session->stream, QRT_AT_TRIM);
    return QRT_OK;
}
