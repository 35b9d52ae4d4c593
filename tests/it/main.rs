//! End-to-end tests: the real binary, real files, and real HTTP on loopback.

mod capture;
mod fake_api;
mod support;
#[cfg(unix)]
mod tools;
