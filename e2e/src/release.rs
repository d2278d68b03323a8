//! The Helm release under test: its values, and its leading operator.

use std::process::{Command, Output};

use crate::{RELEASE, RELEASE_NAMESPACE, eventually, helm, kubectl, setting};

/// Gives the release its usual values, and `options` over them.
pub async fn upgrade(options: &[&str]) {
    let values = setting("AGENTWS_E2E_VALUES");
    let usual = ["upgrade", RELEASE, "charts/agentws", "--values", &values, "--wait"];
    helm(&[&usual, options].concat()).await.output();
}

/// It blocks, so that it can run while a test unwinds.
pub fn restore() -> std::io::Result<Output> {
    let mut helm = Command::new("helm");
    helm.current_dir(agentws_tests::repository()).args(["upgrade", RELEASE, "charts/agentws", "--wait"]);
    helm.args(["--namespace", RELEASE_NAMESPACE, "--values", &setting("AGENTWS_E2E_VALUES")]).output()
}

pub async fn in_release(arguments: &[&str]) -> String {
    kubectl(&[arguments, &["--namespace", RELEASE_NAMESPACE]].concat()).await
}

pub async fn leader() -> Option<String> {
    let holder = in_release(&["get", "lease/agentws-operator", "--output=jsonpath={.spec.holderIdentity}"]).await;
    Some(holder).filter(|holder| !holder.is_empty())
}

/// The leader, once it is one of the present pods and no earlier pod is left.
pub async fn settled_leader() -> String {
    eventually("an operator to lead", async || {
        let pods =
            in_release(&["get", "pods", "--selector=app.kubernetes.io/component=operator", "--output=json"]).await;
        leader().await.filter(|leader| pods.contains(&format!("\"{leader}\"")) && !pods.contains("deletionTimestamp"))
    })
    .await
}
