"""What may leave the machine. A security review starts here, and `docs/architecture.md` lists the rest.

safe_event    the only form in which an event leaves
splitter      `ProgramText`, and the questions that the gate asks about the program
gate          builds every `SafeEvent`
safe_text     a safe form as text for a person
masks         applied last, to every text
fingerprint   which events are the same bug
installation  the installation's id and secret
"""
