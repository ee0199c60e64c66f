"""The one pipeline that every command passes, and the state that it guards."""
