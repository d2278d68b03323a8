//! Advice on writing AGENTS.md.

use agentws_sandbox_core::prelude::*;

use crate::NOTES;

const GUIDE: &str = include_str!("guide.md");
const EXAMPLE: &str = "\n## Example: ";

pub(crate) fn register(tools: &mut Toolbox<Context>) {
    tools.add::<BestPractices>();
}

/// Get a short guide to writing AGENTS.md, with examples if you ask for them.
#[derive(Deserialize, JsonSchema)]
struct BestPractices {
    /// `all`, or words from the examples' titles: web application, library, data analysis, research and writing.
    #[serde(default)]
    include: Vec<String>,
}

impl Tool<Context> for BestPractices {
    const SPEC: Spec =
        READS.tool("get_agents_md_best_practices_and_examples", ReadOnly, Callers::PROJECT_GUESTS, &[]).profiles(NOTES);
    const RETURNS: Returns = Returns::TEXT;

    async fn run(self, _: &Context) -> Outcome {
        let wanted: Vec<_> = self.include.iter().map(|words| words.trim().to_lowercase()).collect();
        let mut parts = GUIDE.split(EXAMPLE);
        let mut text = parts.next().unwrap_or_default().to_owned();
        let mut others = Vec::new();
        for example in parts {
            let title = example.lines().next().unwrap_or_default();
            if wanted.iter().any(|words| words == "all" || title.contains(words)) {
                text.extend([EXAMPLE, example]);
            } else {
                others.push(title);
            }
        }
        if !others.is_empty() {
            text += &format!("\n[Examples that `include` can add: {}.]", others.join(", "));
        }
        Ok(Output::Text(text))
    }
}
