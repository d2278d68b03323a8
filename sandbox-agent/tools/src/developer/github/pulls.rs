//! Opening a pull request, reading its checks, and merging it.

use agentws_sandbox_core::prelude::*;
use reqwest::Method;

use super::api::{Api, Target, text};

pub(super) const API: Needs = Needs::scopes(&[Scope::GithubWrite, Scope::SecretsUse]).programs().network();
const PAGE_SIZE: usize = 100;
const MAX_PAGES: usize = 5;

/// Open a GitHub pull request from a branch that has been pushed. Returns `number` and `html_url`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GithubCreatePullRequest {
    /// Its title.
    title: String,
    /// Its description, in Markdown.
    body: Option<String>,
    /// Branch with the changes; `owner:branch` in a fork. Default: the current one.
    head: Option<String>,
    /// Branch to merge into. Default: the repository's default.
    base: Option<String>,
    /// Open it as a draft.
    draft: Option<bool>,
    #[serde(flatten)]
    target: Target,
}

impl Tool<Context> for GithubCreatePullRequest {
    const SPEC: Spec = API.tool("github_create_pull_request", Adds, Callers::WRITERS, &[]).profiles(&[Chatgpt]);

    async fn run(self, context: &Context) -> Outcome {
        let api = self.target.connect(context).await?;
        let head = match self.head {
            Some(head) => Some(head),
            None => self.target.place.open(context).await?.current_branch().await?,
        };
        let head = head.ok_or_else(|| Failure::new("No branch is checked out. Give `head`."))?;
        let base = match self.base {
            Some(base) => base,
            None => api.default_branch().await?,
        };
        let body = self.body.unwrap_or_default();
        let draft = self.draft.unwrap_or(false);
        let request = json!({"title": self.title, "body": body, "head": head, "base": base, "draft": draft});
        let pull = api.send(Method::POST, api.url(&["pulls"]), Some(request)).await?;
        Output::record(json!({
            "number": pull["number"],
            "html_url": pull["html_url"],
            "state": pull["state"],
            "title": pull["title"],
            "head": head,
            "base": base,
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Pull {
    /// Its number, its URL, or its branch.
    #[schemars(extend("x-aliases" = ["number", "pull_number"]))]
    pull_request: String,
    #[serde(flatten)]
    target: Target,
}

impl Pull {
    async fn find(&self, api: &Api<'_>) -> Result<Value, Failure> {
        let named = self.pull_request.trim().trim_start_matches('#');
        let in_url = named.to_ascii_lowercase();
        let in_url = in_url.split_once(&format!("/{}/pull/", api.repository.to_ascii_lowercase()));
        let number = in_url.and_then(|(_, rest)| rest.split(['/', '#', '?']).next()).unwrap_or(named);
        if number.parse::<u64>().is_ok() {
            return api.get(api.url(&["pulls", number])).await;
        }
        let owner = api.repository.split('/').next().unwrap_or_default();
        let mut url = api.url(&["pulls"]);
        url.query_pairs_mut().append_pair("head", &format!("{owner}:{named}"));
        let missing = || failure!("{} has no open pull request `{named}`. Give its number.", api.repository);
        api.get(url).await?.get(0).cloned().ok_or_else(missing)
    }
}

/// Read a pull request's check runs and commit statuses. `result` is passed, failed, pending or none.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GithubPullRequestChecks {
    #[serde(flatten)]
    pull: Pull,
}

impl Tool<Context> for GithubPullRequestChecks {
    const SPEC: Spec = API.tool("github_pull_request_checks", ReadOnly, Callers::WRITERS, &[]).profiles(&[Chatgpt]);

    async fn run(self, context: &Context) -> Outcome {
        let api = self.pull.target.connect(context).await?;
        let pull = self.pull.find(&api).await?;
        let commit = text(&pull["head"]["sha"]);
        let mut checks = Vec::new();
        let mut truncated = false;
        for (endpoint, list, [name, state, link]) in [
            ("check-runs", "check_runs", ["name", "conclusion", "html_url"]),
            ("status", "statuses", ["context", "state", "target_url"]),
        ] {
            for page in 1..=MAX_PAGES {
                let mut url = api.url(&["commits", commit, endpoint]);
                url.set_query(Some(&format!("per_page={PAGE_SIZE}&page={page}")));
                let answer = api.get(url).await?;
                let items = answer[list].as_array().map_or(&[][..], Vec::as_slice);
                checks.extend(items.iter().map(|item| {
                    let result = match text(&item[state]) {
                        "" | "pending" => "pending",
                        "success" | "neutral" | "skipped" => "passed",
                        _ => "failed",
                    };
                    json!({"name": item[name], "result": result, "url": item[link]})
                }));
                if items.len() < PAGE_SIZE {
                    break;
                }
                truncated |= page == MAX_PAGES;
            }
        }
        let has = |result: &&str| checks.iter().any(|check| check["result"] == *result);
        let result = ["failed", "pending", "passed"].into_iter().find(has).unwrap_or("none");
        Output::record(json!({
            "number": pull["number"],
            "state": pull["state"],
            "commit": commit,
            "result": result,
            "checks": checks,
            "truncated": truncated,
        }))
    }
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum MergeMethod {
    Merge,
    Squash,
    Rebase,
}

/// Merge a pull request. Do so only when the user has asked for it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct GithubMergePullRequest {
    #[serde(flatten)]
    pull: Pull,
    /// Default: squash.
    method: Option<MergeMethod>,
    /// Then delete its branch on GitHub, unless that is in a fork. Default: true.
    delete_branch: Option<bool>,
}

impl Tool<Context> for GithubMergePullRequest {
    const SPEC: Spec = API.tool("github_merge_pull_request", Destructive, Callers::WRITERS, &[]);

    async fn run(self, context: &Context) -> Outcome {
        let api = self.pull.target.connect(context).await?;
        let pull = self.pull.find(&api).await?;
        let head = &pull["head"];
        // With the commit named, one that is pushed meanwhile is not lost along with the branch.
        let request = json!({"merge_method": self.method.unwrap_or(MergeMethod::Squash), "sha": head["sha"]});
        let url = api.url(&["pulls", &pull["number"].to_string(), "merge"]);
        let merged = api.send(Method::PUT, url, Some(request)).await?;
        let mut record = json!({"number": pull["number"], "merged": merged["merged"], "sha": merged["sha"], "branch_deleted": false});
        let is_own_branch = head["repo"]["full_name"] == pull["base"]["repo"]["full_name"];
        if self.delete_branch != Some(false) && is_own_branch && merged["merged"] == true {
            let path: Vec<_> = ["git", "refs", "heads"].into_iter().chain(text(&head["ref"]).split('/')).collect();
            match api.send(Method::DELETE, api.url(&path), None).await {
                Ok(_) => record["branch_deleted"] = true.into(),
                Err(failure) => {
                    record["note"] = format!("It is merged, but deleting its branch failed. {failure}").into()
                }
            }
        }
        Output::record(record)
    }
}
