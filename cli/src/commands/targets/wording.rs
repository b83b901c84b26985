//! Puts the planner's messages in the command's own terms.

/// The planner's messages name query parameters.
pub(super) fn as_flags(message: &str) -> String {
    let flags = [
        ("allow_incomplete=true", "--allow-incomplete"),
        ("allow_stale=true", "--allow-stale"),
        (" build=", " --build "),
        (" ptx=", " --ptx "),
        (" features=", " --features "),
        (" coverage=", " --coverage "),
    ];
    flags.into_iter().fold(message.to_owned(), |message, (parameter, flag)| message.replace(parameter, flag))
}
