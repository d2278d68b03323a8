//! `find_symbol`: definitions, told from uses by the shape of their line.

use agentws_sandbox_core::prelude::*;

use super::RegexSearch;

const DEFAULT_RESULTS: usize = 100;
const MAX_NAME_BYTES: usize = 200;
const SOURCE_FILES: &str = "*.{bash,c,cc,cjs,cpp,cs,cts,cxx,dart,ex,exs,go,graphql,groovy,h,hh,hpp,java,js,jsx,kt,kts,lua,\
    m,mjs,mm,mts,php,pl,pm,proto,ps1,py,pyi,rb,rs,scala,sh,svelte,swift,ts,tsx,vue,zig,zsh}";

/// Each follows the line's indentation. `NAME` stands for the name, and `WORDS` for modifiers such as `pub(crate)`.
const SHAPES: &[&str] = &[
    // After a keyword, perhaps with a receiver, type parameters or an owner before the name.
    r"WORDS(?:class|const|def|defmacro|defmodule|defp|enum|fn|fun|func|function\*?|interface|let|local|macro_rules!|message|mod|module|namespace|object|protocol|record|service|static|sub|trait|type|typealias|val|var)\s+(?:mut\s+|\([^)]*\)\s*|<[^>]*>\s*)?(?:\w+[.:])*NAME\s*(?:[^\w\s.$]|\s\w|$)",
    // In C, `struct name value;` is a use.
    r"WORDS(?:struct|union)\s+NAME\s*(?:[{(<:;]|where\b|$)",
    r"#\s*define\s+NAME\b",
    r"(?:typedef\b.*[\s*]|\}\s*)NAME\s*;",
    // A function or method whose body opens on the same line.
    r"(?:[\w:<>,\[\]*&?@.]+\s+)*[*&]*(?:\w+::)*NAME\s*(?:<[^>]*>)?\([^;()]*(?:\([^;()]*\)[^;()]*)*\)[^;=(){}]*\{(?:.*\})?\s*$",
    // One whose modifiers or type give it away, wherever its body opens.
    r"(?:public|private|protected|internal|static|void|int|bool|char|unsigned|inline|virtual|override)\s+(?:[\w:<>,\[\]*&?.]+\s+)*[*&]*(?:\w+::)*NAME\s*(?:\([^;]*$|\(.*=>|\{\s*get\b)",
    r"(?:[\w.]+\.)?NAME\s*[:=]\s*(?:async\s+)?(?:function\b|lambda\b|\([^)]*\)[^=]*=>)",
];
/// An assignment that is not indented, as for a constant in Python or a shell.
const TOP_LEVEL: &str = r"^NAME\s*(?::[^=]+)?=(?:[^=]|$)";
/// A call in a statement or a comment can look like a method with its type in front.
const STATEMENTS: &[&str] = &[
    "*", "await", "case", "else", "for", "from", "if", "import", "match", "new", "return", "switch", "throw", "while",
];
const WORDS: &str = r#"(?:(?:[\w@]+|pub\([^)]*\)|"C")\s+)*"#;

/// Find where a function, class, type or constant is defined, in the common languages. It goes by the look of a line,
/// so fall back on a text search if it finds nothing. Returns `path:line: text`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct FindSymbol {
    /// The exact name, without its class or module.
    #[schemars(extend("x-aliases" = ["symbol", "query"]))]
    name: String,
    /// Folder or file to search. Default: the project.
    directory: Option<String>,
    /// Default 100.
    #[schemars(range(min = 1))]
    max_results: Option<usize>,
}

impl Tool<Context> for FindSymbol {
    const SPEC: Spec = READS.tool("find_symbol", ReadOnly, Callers::READERS, about::DIRECTORY);
    const RETURNS: Returns = Returns::PAGE;

    async fn run(self, context: &Context) -> Outcome {
        let name = self.name.trim().trim_end_matches("()").rsplit(['.', ':', '#']).next().unwrap_or_default();
        let is_allowed = |character: char| character.is_alphanumeric() || "_$-?!".contains(character);
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.chars().all(is_allowed) {
            bail!("`name` must be one identifier, such as `parse_config`.");
        }
        // Classes of ASCII alone keep the expression small enough to compile in a moment.
        let shapes = format!(r"^\s*(?:{})|{TOP_LEVEL}", SHAPES.join("|")).replace("WORDS", WORDS);
        let pattern = shapes.replace(r"\w", "[[:word:]]").replace(r"\s", "[[:blank:]]").replace(r"\b", r"(?-u:\b)");
        let pattern = pattern.replace("NAME", &name.replace('$', r"\$").replace('?', r"\?"));
        let glob = vec![SOURCE_FILES.to_owned()];
        let max_results = self.max_results.or(Some(DEFAULT_RESULTS));
        RegexSearch {
            pattern,
            directory: self.directory,
            glob,
            max_results,
            unless_after: STATEMENTS,
            ..RegexSearch::default()
        }
        .run(context)
        .await
    }
}
