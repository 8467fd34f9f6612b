"""The kernel language: a Python function is read as source and translated to the IR, in one pass.

    call.py            sorts a call's arguments, finds the compiled kernel and launches it
    signature.py       the types of the arguments, for which a kernel is compiled
    translate.py       binds the arguments and starts on the function's body
    statements.py      assignments, branches and loops; it inlines helpers
    expressions.py     operators, indexing and attributes
    function_calls.py  decides what a call means, with intrinsics.py and numpy_functions.py
    values.py          numbers and their promotion
    memory.py          arrays
    machine.py         how groups and parallel loops run on a CPU; machine_gpu.py for a GPU
    faults.py          the checks of a checked kernel
    assumptions.py     what was read from Python, to notice when it changes

A *group* is a thread block on a GPU and a task on the CPU. An *item* is one turn of a parallel
loop. A *constant* is any Python object that is known while the kernel is compiled.
"""
