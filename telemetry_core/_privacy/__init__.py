"""What may leave the machine. With the splitter plugin, this is all that a security review has to read.

safe_event    the only form in which an event leaves
splitter      `ProgramText`, and the questions that the gate asks about the program
gate          builds every `SafeEvent`
masks         applied last, to every text
fingerprint   which events are the same bug
users         the installation's id and secret
"""
