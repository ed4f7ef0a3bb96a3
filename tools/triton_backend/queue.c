/* Collects the requests that arrive while an instance is busy.
 *
 * Triton's own batcher needs the batch as the first axis of every input, which the indices of bags
 * do not have. So Triton hands over requests one by one, and they wait here for a worker thread
 * that takes many at once. When this queue is full, the rest stay in Triton's. */
#include "backend.h"

#include <string.h>

/* A request that comes this soon after a run has probably been waiting in Triton's queue, where
 * more may be. Any other that finds its instance idle runs at once, with no change of thread. */
#define BACKLOG_NS 50000

/* Holds the lock, but for the run. */
static void run_unlocked(instance *self, triton_request *const *requests, size_t count)
{
    request_queue *queue = &self->model->queue;
    self->is_busy = true;
    pthread_mutex_unlock(&queue->lock);
    answer_requests(self, requests, count);
    pthread_mutex_lock(&queue->lock);
    self->is_busy = false;
}

static void *work(void *argument)
{
    instance *self = argument;
    request_queue *queue = &self->model->queue;
    const uint64_t delay = self->model->settings.delay_ns;
    pthread_mutex_lock(&queue->lock);
    queue->workers++;
    /* What a stopping instance leaves is for the others. The last one stops only when the model is
     * freed, which no waiting request allows. */
    while (!self->is_stopping) {
        if (!queue->count || self->is_busy) {
            pthread_cond_wait(&queue->has_work, &queue->lock);
        } else if (delay && queue->count < MAX_REQUESTS && now_ns() < queue->oldest_ns + delay) {
            wait_until(&queue->has_work, &queue->lock, queue->oldest_ns + delay);
        } else {
            triton_request *requests[MAX_REQUESTS];
            /* Taking more than its share would leave the other instances idle. */
            const size_t count = (queue->count + queue->workers - 1) / queue->workers;
            memcpy((void *)requests, (void *)queue->requests, count * sizeof(triton_request *));
            queue->count -= count;
            memmove((void *)queue->requests, (void *)(queue->requests + count),
                    queue->count * sizeof(triton_request *));
            pthread_cond_broadcast(&queue->has_room);
            run_unlocked(self, requests, count);
        }
    }
    queue->workers--;
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

triton_error *start_worker(instance *self)
{
    const int error = pthread_create(&self->worker, NULL, work, self);
    self->has_worker = !error;
    return error ? new_error(TRITON_UNAVAILABLE, "cannot start a thread: %s", strerror(error))
                 : NULL;
}

void stop_worker(instance *self)
{
    if (!self->has_worker)
        return;
    request_queue *queue = &self->model->queue;
    pthread_mutex_lock(&queue->lock);
    self->is_stopping = true;
    pthread_cond_broadcast(&queue->has_work);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(self->worker, NULL);
}

static void accept_request(instance *self, triton_request *request)
{
    request_queue *queue = &self->model->queue;
    const uint64_t now = now_ns();
    pthread_mutex_lock(&queue->lock);
    if (!self->is_busy && !queue->count && !self->model->settings.delay_ns &&
        now - self->returned_ns > BACKLOG_NS) {
        run_unlocked(self, &request, 1);
        self->returned_ns = now_ns();
    } else {
        while (queue->count == MAX_REQUESTS)
            pthread_cond_wait(&queue->has_room, &queue->lock);
        queue->oldest_ns = queue->count ? queue->oldest_ns : now;
        queue->requests[queue->count++] = request;
    }
    const bool has_work = queue->count;
    pthread_mutex_unlock(&queue->lock);
    if (has_work)
        pthread_cond_broadcast(&queue->has_work);
}

void accept_requests(instance *self, triton_request *const *requests, size_t count)
{
    for (size_t i = 0; self->has_worker && i < count; i++)
        accept_request(self, requests[i]);
    for (size_t i = 0; !self->has_worker && i < count; i += MAX_REQUESTS)
        answer_requests(self, requests + i, count - i < MAX_REQUESTS ? count - i : MAX_REQUESTS);
}
