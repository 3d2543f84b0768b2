"""Reading the program's code, without side effects. No other package knows an opcode.

steps       a function's instructions, and the small questions about them
flow        which operation made the value that another one uses, for the splitter
statements  what tells a function's statements apart, for the fingerprint, and the variables that one reads
loading     a module's code, as its loader gives it
originals   the source of the app's modules, as it was imported
"""
