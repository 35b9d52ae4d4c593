//! Who may do what: permission rules, modes and hooks.
