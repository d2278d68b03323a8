//! The API server: objects with versions, preconditions and finalizers.

use std::collections::BTreeMap;

use agentws_api::{AgentWorkspace, snapshot::VolumeSnapshot};
use agentws_controller::workspace::ObjectVersion;
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::world::parse;

#[derive(Clone, Default)]
pub struct Store {
    pub version: u32,
    pub workspaces: BTreeMap<String, AgentWorkspace>,
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
    pub pods: BTreeMap<String, Pod>,
    pub snapshots: BTreeMap<String, VolumeSnapshot>,
}

pub trait Kind: Resource + Clone + Serialize + DeserializeOwned {
    fn all(store: &mut Store) -> &mut BTreeMap<String, Self>;
}

macro_rules! kinds {
    ($($kind:ty => $field:ident),*) => {$(
        impl Kind for $kind {
            fn all(store: &mut Store) -> &mut BTreeMap<String, Self> {
                &mut store.$field
            }
        }
    )*};
}
kinds!(AgentWorkspace => workspaces, PersistentVolumeClaim => claims, Pod => pods, VolumeSnapshot => snapshots);

/// Each write returns whether it was accepted.
impl Store {
    pub fn create<K: Kind>(&mut self, mut object: K, now: Timestamp) -> bool {
        let is_free = !K::all(self).contains_key(&object.name_any());
        if is_free {
            object.meta_mut().uid = Some(format!("uid-{}", self.version));
            object.meta_mut().creation_timestamp = Some(Time(now));
            self.put(object);
        }
        is_free
    }

    pub fn merge<K: Kind>(&mut self, name: &str, patch: Value) -> bool {
        let Some(object) = K::all(self).get(name) else { return false };
        let mut object = json!(object);
        json_patch::merge(&mut object, &patch);
        self.put(parse::<K>(object));
        true
    }

    pub fn swap<K: Kind>(&mut self, seen: &ObjectVersion, patch: Value) -> bool {
        self.is_still::<K>(seen) && self.merge::<K>(&seen.name, patch)
    }

    /// The object stays until the node removes it.
    pub fn delete<K: Kind>(&mut self, seen: &ObjectVersion, now: Timestamp) -> bool {
        !K::all(self).contains_key(&seen.name)
            || self.swap::<K>(seen, json!({"metadata": {"deletionTimestamp": Time(now)}}))
    }

    pub fn remove<K: Kind>(&mut self, name: &str) {
        self.version += 1;
        K::all(self).remove(name);
    }

    pub fn put<K: Kind>(&mut self, mut object: K) {
        self.version += 1;
        object.meta_mut().resource_version = Some(self.version.to_string());
        K::all(self).insert(object.name_any(), object);
    }

    fn is_still<K: Kind>(&mut self, seen: &ObjectVersion) -> bool {
        K::all(self).get(&seen.name).is_some_and(|object| object.resource_version() == seen.resource_version)
    }
}
