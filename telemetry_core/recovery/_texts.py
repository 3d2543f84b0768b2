"""What a conversation says of its own upkeep. `wording=` replaces these by name, like `errors.messages`."""

from ..errors.messages import Message

SAVE_FAILED = Message("SAVE_FAILED", "The conversation could not be saved. It is kept in memory for now.")
COMPACTION_FAILED = Message("COMPACTION_FAILED", "The conversation could not be shortened. It is unchanged.")

# These are for the model.
SUMMARY = Message("SUMMARY", "Earlier messages were replaced by this summary:\n\n{summary}")
MESSAGES_REMOVED = Message("MESSAGES_REMOVED", "Earlier messages were removed to save space.")
CALLS_REMOVED = Message("CALLS_REMOVED", "The last tool calls among them, which you have made already:")
CALL_CUT_OFF = Message("CALL_CUT_OFF", "The reply ended before this call was complete, so it was not run.")
