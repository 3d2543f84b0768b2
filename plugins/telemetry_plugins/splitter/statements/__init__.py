"""What a statement of trusted code writes. Code is only read: nothing is run, and no live value is seen.

bytecode, expressions   which operation made a value, and which ones use it
definitions, sources    where that value was written. `sources` holds the rule for what may be followed
texts                   the template that it spells
caught                  whether a value is the exception that is being wrapped
raised, classes         which value is the message of an exception
elsewhere               the same, where a public library's stack does not show the statement
cython                  and where the statement is written in Cython
logged                  and of a log call. Both answer with a `wording`
names, routes, tasks    the same for field keys, boundaries, loggers, routes and tasks
suspects                the libraries whose compiled code a statement may have called
"""
