"""What all importers share. It knows no framework, and needs only NumPy and SymPy.

A front end reads a model, and calls a lowering for each of its ops. Folding, fusing and grouping
are left to the library.

sizes.py        lengths that may vary, and conditions on them
values.py       the nodes of a graph in the making
builder.py      what lowerings make Values with
lowerings/      broadcasting, products, indexing, views, pools and norms, made of the graph's ops
codes.py        the codes of a model that is quantized already
translation.py  a translated model, and which of its sizes may vary
batch_first.py  moves the transpositions of a sequence model out of its layers' way
token_masks.py  writes its masks of tokens so that the library can skip the padding
emit.py         Values to a qrt.Graph
verify.py       the model against its source, and the first node that differs
"""
