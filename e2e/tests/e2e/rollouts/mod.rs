//! Shipping from the chat to real workloads.

mod approving;
mod guards;
mod shipping;

use std::time::Duration;

use agentws_e2e::{Cluster, Mcp, eventually, kubectl, try_kubectl, unique};
use agentws_tests::http_client;
use serde_json::{Value, json};

/// The one that the test install lists in `rollouts.namespaces`.
const NAMESPACE: &str = "default";
const IN_NAMESPACE: &str = "--namespace=default";
const BUSYBOX: &str = "agentws.test/busybox:static";
const DEBIAN: &str = "debian:bookworm-slim";

/// Serves the image's name and `$VERSION`. Under Debian it crashes unless `$PERL` is set. `/health` fails if `$SICK` is.
const SERVER: &str = r#"
mkdir -p /tmp/www; cd /tmp/www; [ -n "$SICK" ] || echo ok > health
if command -v httpd; then echo "busybox $VERSION" > index.html; exec httpd -f -p 8080; fi
[ -n "$PERL" ] || { echo "fatal: this image has no httpd"; exit 3; }
exec perl -MIO::Socket::INET -e '$SIG{PIPE} = "IGNORE";
  $server = IO::Socket::INET->new(LocalPort => 8080, Listen => 16, ReuseAddr => 1);
  while ($client = $server->accept) {
    while (<$client>) { last if /^\r$/ }
    print $client "HTTP/1.0 200 OK\r\n\r\ndebian $ENV{VERSION}\n"; close $client;
  }'
"#;

/// A workload behind a Service, and a workspace that has it as the deploy target `web`. All three share a name, which
/// is also the owner's subject.
struct Shop {
    cluster: Cluster,
    name: String,
    object: String,
    url: String,
    owner: Mcp,
}

impl Shop {
    /// `target` holds more fields of the deploy target.
    async fn open(cluster: Cluster, kind: &str, mut target: Value) -> Self {
        let name = unique("shop");
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let container = json!({
            "name": "web", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", SERVER],
            "env": [{"name": "VERSION", "value": "1"}],
            "readinessProbe": {"httpGet": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10},
        });
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let workload = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec});
        let spec = json!({"selector": labels, "ports": [{"port": 8080}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        try_kubectl(&["apply", IN_NAMESPACE, "--filename=-"], &format!("{workload}\n{service}")).await.output();
        let address = kubectl(&["get", IN_NAMESPACE, "service", &name, "--output=jsonpath={.spec.clusterIP}"]).await;

        let url = format!("http://{address}:8080/");
        (target["name"], target["namespace"]) = ("web".into(), NAMESPACE.into());
        (target["kind"], target["workload"]) = (kind.into(), name.clone().into());
        target["healthUrl"] = format!("http://{name}.{NAMESPACE}.svc:8080/health").into();
        cluster.apply_workspace(&name, json!({"owner": {"subject": name}, "deployTargets": [target]})).await;
        let owner = cluster.user(&name).await;
        let shop = Self { object: format!("{kind}/{name}"), cluster, name, url, owner };
        shop.cluster.workspace_with_reason(&shop.name, "Running").await;
        shop.serves("busybox 1").await;
        // A replica that has not seen the workspace yet would make its owner another.
        for replica in shop.cluster.replica_urls().await {
            let (mcp, named) = (shop.owner.at(&replica), json!({"workspace": shop.name}));
            eventually("the gateway to see the target", async || {
                mcp.call("deployment_status", named.clone()).await.text.contains(BUSYBOX).then_some(())
            })
            .await;
        }
        shop
    }

    async fn page(&self) -> Option<String> {
        let response = http_client().get(&self.url).timeout(Duration::from_secs(20)).send().await.ok()?;
        Some(response.text().await.ok()?.trim().to_owned())
    }

    /// A busy node may still route to a pod that has gone, but the first answer must not be an old version's.
    async fn next_answer(&self) -> String {
        eventually("an answer", async || self.page().await).await
    }

    async fn serves(&self, wanted: &str) {
        eventually(&format!("{wanted} to be served"), async || self.page().await.filter(|page| page == wanted)).await;
    }

    async fn spec(&self) -> Value {
        serde_json::from_str(&kubectl(&["get", IN_NAMESPACE, &self.object, "--output=jsonpath={.spec}"]).await).unwrap()
    }

    async fn generation(&self) -> String {
        kubectl(&["get", IN_NAMESPACE, &self.object, "--output=jsonpath={.metadata.generation}"]).await
    }

    async fn plan(&self, mut change: Value) -> Value {
        change["target"] = "web".into();
        self.owner.record("deployment_preflight", change).await
    }

    /// Makes the call, and follows its rollout to the end.
    async fn finish(&self, tool: &str, arguments: Value) -> Value {
        let id = self.owner.record(tool, arguments).await["rollout_id"].take();
        self.when(&id, |rollout| rollout["finished"] == true).await
    }

    async fn when(&self, id: &Value, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("the rollout to get there", async || {
            Some(self.owner.record("deployment_status", json!({"rollout_id": id})).await).filter(&is_wanted)
        })
        .await
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let delete = |arguments: &[&str]| {
            std::process::Command::new("kubectl").args(["delete", "--wait=false"]).args(arguments).output().ok();
        };
        delete(&[IN_NAMESPACE, &self.object, &format!("service/{}", self.name)]);
        let own = format!("--selector=agentws.dev/workspace={}", self.name);
        delete(&["--namespace", agentws_e2e::WORKSPACE_NAMESPACE, "agentrollouts,volumesnapshots", &own]);
    }
}

fn id_of(plan: &Value) -> Value {
    json!({"rollout_id": plan["rollout_id"]})
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
