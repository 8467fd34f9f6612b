"""Generate a kernel's source: from a `Fused` description, through the IR, to LLVM assembly or C.

    fused.py        the description: loops, steps, reductions and stores, with no sizes
    loop_nest.py    the loops around the steps, in cpu/ and gpu/; stencil.py for several stages
    body.py         the steps as IR, with maths/ for functions and reducers.py for reductions
    ir.py           the IR and its builder
    render/         the IR as text for a compiler
    verify.py       checks of the description and the IR; printing.py shows both

Words that these files use:

    lane            one element of a vector. A GPU's thread has a few lanes too
    turn            one iteration of a loop
    sweep           one pass over the reduced axes. A softmax takes three
    kept axis       an axis that is not reduced
    record          neighbouring elements that are loaded together, such as a pixel's channels
    seam            where an index jumps, as at the join of a roll or a concatenation
    launch integer  a length or stride that is passed by name at launch, and not compiled in
"""
