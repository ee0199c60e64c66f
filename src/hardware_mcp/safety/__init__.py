"""Pure decisions: a policy, a request and readings give a refusal or nothing. No I/O."""
