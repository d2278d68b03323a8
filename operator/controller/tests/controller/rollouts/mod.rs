//! A rollout and its surroundings, with just enough of an API server to answer its plans.

mod approving;
mod drafting;
mod following;

use agentws_api::{
    Identity, Person, keys,
    rollout::{AgentRollout, AgentRolloutStatus, Decision, RolloutPhase},
};
use agentws_controller::{
    Config,
    rollout::{Action, Answer, Observed, Workload, plan},
};
use agentws_proto::format::Format;
use json_patch::merge;
use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::world::{ISSUER, assert_mentions, config, parse};

const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const START: &str = "2030-01-01T00:00:00Z";

struct Scene {
    observed: Observed,
    config: Config,
    /// What the API server says to every patch, instead of accepting it.
    rejection: Option<&'static str>,
    is_webhook_down: bool,
    health: Answer,
    actions: Vec<Action>,
}

fn rollout(name: &str, mut spec: Value) -> AgentRollout {
    merge(
        &mut spec,
        &json!({"workspace": "alice", "requester": {"issuer": ISSUER, "subject": "alice"}, "target": "web"}),
    );
    parse(json!({"metadata": {"name": name, "uid": format!("uid-{name}"), "creationTimestamp": START}, "spec": spec}))
}

impl Scene {
    /// Alice asks for `change` on a settled workload with two replicas. `target` is laid over the target's definition.
    fn new(kind: &str, target: Value, change: Value) -> Self {
        let mut definition = json!({"name": "web", "namespace": "shop", "kind": kind});
        merge(&mut definition, &target);
        let mut observed = Observed::alone(rollout("first", json!({"change": change})), START.parse().unwrap());
        let spec = json!({"owner": {"subject": "alice"}, "deployTargets": [definition]});
        observed.workspace = Some(parse(json!({"metadata": {"name": "alice"}, "spec": spec})));
        let env = json!([{"name": "MODE", "value": "a"}, {"name": "KEY", "valueFrom": {"secretKeyRef": {}}}]);
        let web = json!({"name": "web", "image": "r.test/shop/web:1", "env": env, "readinessProbe": {}, "newField": 1});
        let pod = json!({"containers": [web], "initContainers": [{"name": "migrate", "image": "r.test/shop/db:1"}]});
        let mut object = json!({
            "metadata": {"uid": "uid-web", "resourceVersion": "7", "generation": 1, "annotations": {}},
            "spec": {"template": {"metadata": {"annotations": {}}, "spec": pod}},
        });
        if kind != "DaemonSet" {
            object["spec"]["replicas"] = 2.into();
        }
        observed.workload = Ok(Workload { kind: parse(kind.into()), object });
        let mut config = config();
        config.rollouts.namespaces = vec!["shop".into()];
        let mut scene = Self {
            observed,
            config,
            rejection: None,
            is_webhook_down: false,
            health: Answer::Healthy,
            actions: vec![],
        };
        scene.count(2, 2, 2);
        scene
    }

    fn new_image(kind: &str, target: Value) -> Self {
        Self::new(kind, target, json!({"image": "r.test/shop/web:2"}))
    }

    /// The same, needing no approval, and just patched.
    fn started(kind: &str, mut target: Value) -> Self {
        target["approval"] = "None".into();
        let mut scene = Self::new_image(kind, target);
        scene.ask_to_apply();
        scene.expect(RolloutPhase::Progressing, &[]);
        scene
    }

    fn workload(&mut self) -> &mut Value {
        &mut self.observed.workload.as_mut().unwrap().object
    }

    fn container(&mut self) -> &mut Value {
        &mut self.workload()["spec"]["template"]["spec"]["containers"][0]
    }

    /// Has the workload's controller report on its present spec.
    fn count(&mut self, total: u8, updated: u8, available: u8) {
        let generation = self.workload()["metadata"]["generation"].clone();
        self.workload()["status"] = match json!(self.observed.workload.as_ref().unwrap().kind) == "DaemonSet" {
            true => {
                json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available})
            }
            false => json!({"replicas": total, "updatedReplicas": updated, "availableReplicas": available}),
        };
        self.workload()["status"]["observedGeneration"] = generation;
    }

    fn pass(&mut self, seconds: i64) {
        self.observed.now += SignedDuration::from_secs(seconds);
    }

    fn ask_to_apply(&mut self) {
        self.observed.rollout.annotations_mut().insert(keys::APPLY_ANNOTATION.into(), "true".into());
    }

    fn decide(&mut self, approved: bool, by: Person) {
        let decision = Decision { approved, digest: self.observed.rollout.plan().unwrap().digest.clone(), by };
        self.observed.rollout.annotations_mut().insert(keys::DECISION_ANNOTATION.into(), decision.to_json());
    }

    /// Goes on to another rollout, and returns the present one.
    fn next(&mut self, spec: Value) -> AgentRollout {
        std::mem::replace(&mut self.observed.rollout, rollout("second", spec))
    }

    fn answer(&mut self, action: Action) -> Answer {
        self.actions.push(action.clone());
        match (action, self.rejection) {
            (Action::DryRun(_) | Action::Patch(_), _) if self.is_webhook_down => {
                Answer::Unavailable("no webhook".into())
            }
            (Action::DryRun(_) | Action::Patch(_), Some(why)) => Answer::Rejected(why.into()),
            (Action::DryRun(patch), None) => {
                let mut trial = self.workload().clone();
                merge(&mut trial, &patch);
                Answer::Accepted(trial)
            }
            (Action::Patch(patch), None) => {
                let workload = self.workload();
                merge(workload, &patch);
                workload["metadata"]["generation"] = (workload["metadata"]["generation"].as_i64().unwrap() + 1).into();
                Answer::Accepted(workload.clone())
            }
            (Action::CheckHealth(_), _) => self.health.clone(),
            (Action::Examine(suspect), _) => {
                Answer::Evidence { events: vec!["BackOff".into()], log: Some(format!("log of {}", suspect.container)) }
            }
            (Action::DeletePod(pod), _) => {
                self.observed.pods.retain(|other| other["metadata"]["name"] != pod.name);
                Answer::Deleted
            }
        }
    }

    /// One reconcile, up to the write of the status.
    fn reconcile(&mut self) -> AgentRolloutStatus {
        let mut planned = plan(&self.observed, &self.config);
        if let Some(action) = planned.action.clone() {
            let answer = Some(self.answer(action));
            planned = plan(&Observed { answer, ..self.observed.clone() }, &self.config);
            assert_eq!(planned.action, None, "an answer must settle the plan");
        }
        assert_eq!(planned.recheck_at.is_none(), planned.status.phase.unwrap().is_final(), "{planned:?}");
        planned.status
    }

    /// Reconciles until nothing changes, and checks where that ends.
    #[track_caller]
    fn expect(&mut self, phase: RolloutPhase, mentions: &[&str]) -> AgentRolloutStatus {
        for _ in 0..10 {
            let status = self.reconcile();
            if self.observed.rollout.status.replace(status.clone()).as_ref() == Some(&status) {
                assert_eq!(status.phase, Some(phase), "{status:?}");
                let cause = status.failure.clone().unwrap_or_default().cause;
                assert_mentions(&format!("{} {cause}", status.message.as_ref().unwrap()), mentions);
                return status;
            }
        }
        panic!("the status keeps changing");
    }

    fn patches(&self) -> usize {
        self.actions.iter().filter(|action| matches!(action, Action::Patch(_))).count()
    }

    fn succeed(&mut self) {
        self.count(2, 2, 2);
        self.expect(RolloutPhase::Progressing, &["must stay so"]);
        self.pass(5);
        self.expect(RolloutPhase::Succeeded, &[]);
    }
}

fn person(subject: &str) -> Person {
    Person { identity: Identity::new(ISSUER, subject), email: None, groups: vec![] }
}
