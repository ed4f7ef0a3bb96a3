/* The devices that the caller has chosen for nodes by name. They outlast a swap of the model. */
#include "graph/session/session.h"
#include "io/errors.h"

#include <string.h>

struct qrt_pin {
    qrt_pin *next; /* A later pin, which takes precedence. */
    qrt_device *device;
    char pattern[];
};

/* Returns how many nodes match. */
static size_t apply_pin(qrt_plan *plan, const char *pattern, qrt_device *device)
{
    size_t matches = 0;
    for (const qrt_value *value = plan->order; *value; value++)
        if (qrt_name_matches(pattern, plan->steps[*value].node->info.name)) {
            plan->steps[*value].pinned = device;
            matches++;
        }
    plan->is_valid = false;
    return matches;
}

void qrt_pins_apply(const qrt_pin *pins, qrt_plan *plan)
{
    for (const qrt_pin *pin = pins; pin; pin = pin->next)
        apply_pin(plan, pin->pattern, pin->device);
}

void qrt_pins_free(qrt_pin *pins)
{
    for (qrt_pin *pin = pins, *next; pin; pin = next) {
        next = pin->next;
        free(pin);
    }
}

qrt_status qrt_session_place(qrt_session *session, const char *pattern, const char *device)
{
    QRT_CLAIM_SESSION(session);
    QRT_REQUIRE(pattern);
    QRT_REQUIRE(device);
    qrt_device *target = NULL;
    if (strcmp(device, "auto") != 0)
        QRT_TRY(qrt_context_device(session->stream->context, device, &target));
    qrt_pin *pin = qrt_malloc(1, sizeof *pin + strlen(pattern) + 1), **link = &session->pins;
    if (!pin)
        return QRT_ERR_MEMORY;
    if (!apply_pin(session->plan, pattern, target)) {
        free(pin);
        return qrt_blame(qrt_fail(QRT_ERR_ARGUMENT, "no node's name matches"), pattern);
    }
    *pin = (qrt_pin){.device = target};
    memcpy(pin->pattern, pattern, strlen(pattern) + 1);
    while (*link) {
        qrt_pin *earlier = *link;
        const bool replaced = strcmp(earlier->pattern, pattern) == 0;
        if (replaced) {
            *link = earlier->next;
            free(earlier);
        } else {
            link = &earlier->next;
        }
    }
    *link = pin;
    return QRT_OK;
}
