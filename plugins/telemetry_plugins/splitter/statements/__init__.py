"""What a statement of trusted code writes. Code is only read: nothing is run, and no live value is seen.

bytecode, expressions   which operation made a value, and which ones use it
sources                 where that value was written, and the rule for what may be followed
texts                   the templates that it spells
raised                  which value is the message of an exception
logged                  the message and the names of a log call
declarations            the names of routes and tasks
"""
