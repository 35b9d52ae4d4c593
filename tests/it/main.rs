//! End-to-end tests: the real binary, real files, and real HTTP on loopback.

#[cfg(unix)]
mod bootstrap;
mod capture;
mod fake_api;
mod runner;
mod support;
mod tools;
