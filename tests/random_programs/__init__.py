"""Random programs of views, writes, reductions and shared memory, compared with NumPy.

A program is a list of Python statements, so a failing one can be read and pasted into a test.

| File | Job |
|---|---|
| `interpreters.py` | run a program with NumPy and with fuseray, and compare the arrays |
| `expressions.py` | draw operands that suit the arrays that are alive |
| `statements.py` | draw statements, and whole programs |
| `search.py` | try many programs, and shorten one that fails |
"""
