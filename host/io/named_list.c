#include "io/named_list.h"

#include "core/memory.h"
#include "core/text.h"

static const char *name_of(const void *item)
{
    return *(const char *const *)item;
}

void qrt_named_list_clear(qrt_named_list *list)
{
    free((void *)list->items);
    json_decref(list->positions);
    *list = (qrt_named_list){0};
}

static qrt_status grow(qrt_named_list *list)
{
    const size_t capacity = QRT_MAX(2 * list->capacity, 16);
    void **items = (void **)qrt_malloc(capacity, sizeof *items);
    if (!items)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < list->count; i++)
        items[i] = list->items[i];
    free((void *)list->items);
    list->items = items;
    list->capacity = capacity;
    return QRT_OK;
}

qrt_status qrt_named_list_add(qrt_named_list *list, void *item, const char *noun)
{
    const char *name = name_of(item);
    if (qrt_named_list_get(list, name))
        return qrt_fail(QRT_ERR_ARGUMENT, "two %ss are named \"%s\"", noun, name);
    if (list->count == list->capacity)
        QRT_TRY(grow(list));
    if (!list->positions)
        list->positions = json_object();
    if (json_object_set_new_nocheck(list->positions, name, json_integer((json_int_t)list->count)))
        return qrt_fail_memory();
    list->items[list->count++] = item;
    return QRT_OK;
}

void *qrt_named_list_at(const qrt_named_list *list, size_t index)
{
    return index < list->count ? list->items[index] : NULL;
}

void *qrt_named_list_get(const qrt_named_list *list, const char *name)
{
    const json_t *position = json_object_get(list->positions, name);
    return position ? list->items[json_integer_value(position)] : NULL;
}

void *qrt_named_list_choose(const qrt_named_list *list, const char *name, const char *noun)
{
    if (!name && list->count == 1)
        return list->items[0];
    void *item = name ? qrt_named_list_get(list, name) : NULL;
    if (item)
        return item;

    enum { ENOUGH = 320, LONGEST_NAME = 120 };
    char names[ENOUGH + LONGEST_NAME + 40];
    qrt_text text = qrt_text_over(names, sizeof names);
    size_t shown = 0;
    for (; shown < list->count && text.length < ENOUGH; shown++)
        qrt_text_add(&text, "%s\"%.*s\"", shown ? ", " : "", LONGEST_NAME,
                     name_of(list->items[shown]));
    if (shown < list->count)
        qrt_text_add(&text, " and %zu more", list->count - shown);
    if (list->count == 0)
        qrt_text_add(&text, "none");
    if (name)
        qrt_set_error("no %s is named \"%.*s\"; the file has %s", noun, LONGEST_NAME, name, names);
    else
        qrt_set_error("name one of the file's %zu %ss: %s", list->count, noun, names);
    return NULL;
}
