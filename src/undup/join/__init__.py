"""The set-containment join: prefix filtering, overlap counting, verification and resolution."""
