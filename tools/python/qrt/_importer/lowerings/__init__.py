"""The usual tensor operations as graph nodes.

A lowering takes the Builder and then its operands, with a Value for each tensor and a Size for each
length. It gives a Value, or raises UnsupportedError. Arguments have their usual Python names, such
as `dim` and `keepdim`, so a front end whose ops are spelled that way can register one as it is.
"""
