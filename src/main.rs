fn main() -> std::process::ExitCode {
    almanac::command_line()
}
