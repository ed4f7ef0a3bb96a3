/* qrt: quantized inference with the same bits on every device. */
#ifndef QRT_QRT_H
#define QRT_QRT_H

#include <qrt/base.h>
#include <qrt/batch_norm.h>
#include <qrt/batcher.h>
#include <qrt/bmm.h>
#include <qrt/compare.h>
#include <qrt/context.h>
#include <qrt/conv.h>
#include <qrt/delta.h>
#include <qrt/dtype.h>
#include <qrt/elementwise.h>
#include <qrt/embedding.h>
#include <qrt/equalization.h>
#include <qrt/file.h>
#include <qrt/graph.h>
#include <qrt/linear.h>
#include <qrt/model.h>
#include <qrt/observer.h>
#include <qrt/op.h>
#include <qrt/opencl.h>
#include <qrt/packing.h>
#include <qrt/placement.h>
#include <qrt/pool.h>
#include <qrt/profile.h>
#include <qrt/quantize.h>
#include <qrt/quantizer.h>
#include <qrt/rearrange.h>
#include <qrt/reduce.h>
#include <qrt/resize.h>
#include <qrt/row_source.h>
#include <qrt/schema.h>
#include <qrt/search.h>
#include <qrt/serving.h>
#include <qrt/session.h>
#include <qrt/statistics.h>
#include <qrt/status.h>
#include <qrt/stream.h>
#include <qrt/table.h>
#include <qrt/table_plan.h>
#include <qrt/tensor.h>
#include <qrt/trace.h>
#include <qrt/update.h>
#include <qrt/weights.h>

#endif
