use super::{Store, Types};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;
use trivium_core::cluster::{Identity, Joining};
use trivium_core::replica::{DEFINITIONS, GROUPS, GroupId};
use trivium_core::{Broker, DataDirectory, Settings};

/// Builds a group on a new node.
struct NewNode(GroupId);

impl StoreBuilder<Types, Store, Store, (Broker, TempDir)> for NewNode {
    async fn build(&self) -> Result<((Broker, TempDir), Store, Store), StorageError<Types>> {
        let folder = tempfile::tempdir().unwrap();
        let joining = Joining { identity: Identity { cluster: 1, node: 0 }, founding: None, block: |wait| wait() };
        let broker =
            DataDirectory::read(folder.path()).unwrap().open(Settings::default(), Vec::new(), Some(joining)).unwrap();
        let store = Store { member: broker.member().unwrap(), group: self.0 };
        Ok(((broker, folder), store.clone(), store))
    }
}

#[tokio::test]
async fn the_definitions_pass_openrafts_storage_suite() {
    Suite::test_all(NewNode(DEFINITIONS)).await.unwrap();
}

#[tokio::test]
async fn a_group_of_queues_passes_openrafts_storage_suite() {
    Suite::test_all(NewNode(GROUPS - 1)).await.unwrap();
}
