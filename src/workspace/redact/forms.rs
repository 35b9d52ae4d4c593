//! Secrets told by their form alone. Source code passes through here, so a name or an expression must not match.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// A pattern, whose last group that matched is the secret, and a test of that secret.
type Form = (&'static str, fn(&str) -> bool);

const FORMS: &[Form] = &[
    (
        r"(?x) (?: \b | \\[nrt] ) (
            (?: gh[pousr]_ | github_pat_ | gl(?:pat|rt|dt)- | sk- | [sr]k_(?:live|test)_ | whsec_ | xapp- | npm_
              | pypi-Ag | hf_ | gsk_ | xai- | AIza | ya29\. | GOCSPX- | do[opr]_v1_ | shp(?:at|ss)_ | sbp_ | lin_api_
              | sntry[su]_ | hvs\. | tskey- | AGE-SECRET-KEY- ) [\w-]{20,}
          | xox[abeprs]-[\w-]{10,}
          | (?: AKIA | ASIA ) [A-Z0-9]{16} \b
          | SG\.[\w-]{16,}\.[\w-]{16,}
          | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]* )",
        is_no_identifier,
    ),
    (r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})", |_| true),
    (r#"://[^\s:/@"']*:([^\s/"']+)@"#, is_literal),
    (r"https?://([\w-]{20,})@", is_mixed),
    (r#"curl [^\n]*?(?:-u|--user) +["']?[^\s:"']*:([^\s"'`]+)"#, is_literal),
    (r"(?:Bearer|bearer|Basic|Authorization: token) +([\w.~+/-]{16,}=*)", is_mixed),
    // A variable set in a shell or an env file, or a flag.
    (
        r#"(?x) (?: (?: PASSWORD | PASSWD | PASSPHRASE | _PASS | SECRET | TOKEN | APIKEY | CREDENTIALS?
                      | (?: API | ACCESS | SECRET | PRIVATE | SIGNING | ENCRYPTION | MASTER ) _KEY )
                  | --(?: password | token | api-key ) ) =
           (?: \\?" ([^"\\\r\n]+) | ' ([^'\r\n]+) | ([^\s"'`;&\\]+) )"#,
        |value| value.len() >= 6 && is_literal(value) && !is_expression(value),
    ),
    // A setting in JSON, YAML, code or a query: quoted, then bare.
    (
        r#"(?ix) (?: password | passwd | secret | token | (?: api | access | secret | private | account ) [_-]?key )
           \\?["']? [\ \t]* (?: : | := | = | => ) [\ \t]* (?: \\?["'] ([^\s"'\\]{8,}) \\?["'] )"#,
        |value| is_mixed(value) && is_literal(value),
    ),
    (
        r#"(?ix) (?: password | passwd | secret | token | (?: api | access | secret | private | account ) [_-]?key )
           [\ \t]* [:=] [\ \t]* ([\w+/=~!@\#%^-]{8,}) (?: [\s&;"'`\\] | $ )"#,
        |value| is_mixed(value) && is_literal(value) && is_no_identifier(value),
    ),
];

/// A key's body: from its header to its footer, or else the run of Base64 lines beside whichever of them is left.
const PRIVATE_KEY: &str = r"(?x)
    -----BEGIN [A-Z\ ]* PRIVATE\ KEY (?:\ BLOCK)? -----
    (?: ( (?s:.)*? ) -----END | ( (?: [^\n]*? [A-Za-z0-9+/=]{20,} [^\n]* \n? | \r?\n )+ ) )
  | ( (?: [A-Za-z0-9+/=]{40,} \r?\n )+ (?: [A-Za-z0-9+/=]+ \r?\n )? ) -----END [A-Z\ ]* PRIVATE\ KEY";

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
}

pub fn spans(text: &str) -> Vec<Range<usize>> {
    static COMPILED: LazyLock<Vec<Regex>> = LazyLock::new(|| FORMS.iter().map(|form| compile(form.0)).collect());
    static KEY: LazyLock<Regex> = LazyLock::new(|| compile(PRIVATE_KEY));
    let mut spans = Vec::new();
    if is_plain_prose(text) {
        return spans;
    }
    let mut search = |pattern: &Regex, is_secret: fn(&str) -> bool| {
        let found = pattern.captures_iter(text.as_bytes()).filter_map(|groups| groups.iter().flatten().last());
        spans.extend(found.map(|secret| secret.range()).filter(|span| text.get(span.clone()).is_some_and(is_secret)));
    };
    COMPILED.iter().zip(FORMS).for_each(|(pattern, form)| search(pattern, form.1));
    if text.contains("PRIVATE KEY") {
        search(&KEY, |body| {
            body.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/').any(|run| run.len() >= 32)
        });
    }
    spans
}

/// Every form has a `:`, a `=` or a long word. Most prompts have none, and compiling the patterns doubles start-up.
fn is_plain_prose(text: &str) -> bool {
    const SHORTEST_TOKEN: usize = 15;
    text.split_ascii_whitespace().all(|word| word.len() < SHORTEST_TOKEN && !word.contains([':', '=']))
}

/// Whether `value` has both letters and digits.
pub fn is_mixed(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| c.is_ascii_alphabetic())
}

/// Not a variable, a template or a blank to fill in.
fn is_literal(value: &str) -> bool {
    !value.starts_with(['$', '<', '{', '%', '[', '*', '(', '=']) && !value.ends_with("...") && !value.ends_with('…')
}

fn is_expression(value: &str) -> bool {
    value.starts_with(|c: char| c.is_ascii_alphabetic()) && value.contains(['(', '[']) || value.contains(".env.")
}

/// Not lowercase words joined by underscores, as in `npm_config_registry_url`.
fn is_no_identifier(value: &str) -> bool {
    !value.contains('_')
        || value.split('_').any(|word| word.len() > 15 || word.contains(|c: char| c.is_ascii_uppercase()))
}
