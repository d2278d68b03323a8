//! An attached machine's record: the digest of its credential, `agentws_machine1_<uid>_<secret>`, and where it is.
//!
//! The uid is that of its workspace, so no credential outlives the workspace or fits a later one of the same name.

use agentws_audit::Person;
use agentws_keys::{Purpose, digest, random_hex};

use crate::records::{Kind, Known, MAX_WRITE_ATTEMPTS, Machine, Record, Records, StoreError};

const PREFIX: Purpose = Purpose("machine");
const MAX_UID_BYTES: usize = 64;

fn record_name(uid: &str) -> String {
    format!("machine-{uid}")
}

/// The machine of the workspace with this uid and its owner, unless they have been offboarded.
pub fn find(known: &Known, uid: &str) -> Option<(Machine, Person)> {
    let record = known.get(&record_name(uid)).filter(|record| !known.is_offboarded(&record.person))?;
    let Kind::Machine(machine) = &record.kind else { return None };
    Some((machine.clone(), record.person.clone()))
}

/// The uid in a credential. It becomes part of a record's name, so it has only the letters of one.
fn uid_in(credential: &str) -> Option<&str> {
    let (uid, _) = PREFIX.strip(credential)?.split_once('_')?;
    (uid.len() <= MAX_UID_BYTES && uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')).then_some(uid)
}

pub fn is_credential(text: &str) -> bool {
    uid_in(text).is_some()
}

/// The machine whose credential this is.
pub fn verify(known: &Known, offered: &str) -> Option<(Machine, Person)> {
    find(known, uid_in(offered)?).filter(|(machine, _)| machine.has_credential(offered))
}

/// Whether the store has this credential, whatever this replica has seen of it.
pub async fn is_stored(records: &Records, offered: &str) -> Result<bool, StoreError> {
    let Some(uid) = uid_in(offered) else { return Ok(false) };
    let record =
        records.get(&record_name(uid)).await?.filter(|(record, _)| !records.known.is_offboarded(&record.person));
    Ok(record
        .is_some_and(|(record, _)| matches!(record.kind, Kind::Machine(machine) if machine.has_credential(offered))))
}

/// A new credential. If the workspace has one already, `replace` ends that, and without it there is no new one.
pub async fn issue(
    records: &Records,
    owner: &Person,
    workspace: &str,
    uid: &str,
    replace: bool,
) -> Result<Option<String>, StoreError> {
    let name = record_name(uid);
    let credential = format!("agentws_machine1_{uid}_{}", random_hex::<32>());
    let machine = Machine {
        workspace: workspace.to_owned(),
        uid: uid.to_owned(),
        digest: digest(&credential),
        ..Machine::default()
    };
    let owner = Person { groups: Vec::new(), roles: Vec::new(), ..owner.clone() };
    let record = Record::new(owner, None, Kind::Machine(machine));
    if replace {
        records.overwrite(&name, &record).await?;
    } else if records.put(&name, &record, None).await? {
        records.await_echo(&name, Some(&record)).await;
    } else {
        return Ok(None);
    }
    Ok(Some(credential))
}

/// Changes the record by compare-and-swap, and returns it. Nothing if the credential has ended or `change` declines.
pub async fn update(
    records: &Records,
    machine: &Machine,
    change: impl Fn(&mut Machine) -> bool,
) -> Result<Option<Machine>, StoreError> {
    let name = record_name(&machine.uid);
    for _ in 0..MAX_WRITE_ATTEMPTS {
        let Some((mut record, version)) = records.get(&name).await? else { return Ok(None) };
        let Kind::Machine(stored) = &mut record.kind else { return Ok(None) };
        if !stored.is(machine) || !change(stored) {
            return Ok(None);
        }
        let changed = stored.clone();
        if records.put(&name, &record, Some(version)).await? {
            return Ok(Some(changed));
        }
    }
    Err(StoreError("the record keeps changing".to_owned()))
}
