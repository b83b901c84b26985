//! Where the fleet is: on a server or in a file. Both answer with the same code, so both answer alike.

use std::collections::HashSet;

use anyhow::{Context, bail};
use gpufleet_api::{ArtifactPage, Client};
use gpufleet_compat::internal::selected_label_keys;
use gpufleet_compat::{
    Check, CheckQuery, CheckRequest, Fleet, Inventory, LabelKey, Libraries, LibraryQuery, Node, NodeFilter,
    NodeId, Plan, PlanQuery, Prebuilt, Problems, Selector, SuggestQuery, Suggestion, Timestamp, WhatIf,
};

use crate::inventory::InventoryFiles;
use crate::wording::with_overriding_flag;
use crate::{clock, messages};

pub(crate) type Checker<'a> = Box<dyn Fn(&CheckRequest) -> anyhow::Result<Check> + 'a>;

pub(crate) enum FleetSource {
    Server(Client),
    File(InventoryFiles),
}

impl FleetSource {
    pub(crate) fn plan(&self, query: &PlanQuery, change: &WhatIf) -> anyhow::Result<Plan> {
        match self {
            Self::Server(client) if *change == WhatIf::default() => Ok(client.plan(query)?),
            Self::Server(client) => Ok(client.plan_what_if(query, change)?),
            Self::File(file) => {
                let (mut fleet, now) =
                    file.with_labels(selected_labels(query.selector.as_ref(), Some(change))).fleet()?;
                Ok(change.plan(&mut fleet, query, now)?)
            }
        }
    }

    pub(crate) fn suggest(
        &self,
        package: Prebuilt,
        query: &SuggestQuery,
        change: &WhatIf,
    ) -> anyhow::Result<Suggestion> {
        match self {
            Self::Server(client) if *change == WhatIf::default() => Ok(client.suggest(package, query)?),
            Self::Server(client) => Ok(client.suggest_what_if(package, query, change)?),
            Self::File(file) => {
                let (mut fleet, now) =
                    file.with_labels(selected_labels(query.selector.as_ref(), Some(change))).fleet()?;
                Ok(change.suggest(&mut fleet, package, query, now)?)
            }
        }
    }

    /// For checks with the what-if `change`. A file is read once, however many checks follow.
    pub(crate) fn checker<'a>(
        &'a self,
        query: &'a CheckQuery,
        change: Option<&WhatIf>,
    ) -> anyhow::Result<Checker<'a>> {
        match self {
            Self::Server(client) => {
                Ok(Box::new(|request| client.check(query, request).map_err(with_overriding_flag)))
            }
            Self::File(file) => {
                let mut labels = selected_labels(query.selector.as_ref(), change);
                labels.extend(query.by.clone());
                let (fleet, now) = file.with_labels(labels).fleet()?;
                Ok(Box::new(move |request| Ok(fleet.check(request, query, now)?)))
            }
        }
    }

    pub(crate) fn libraries(&self, query: &LibraryQuery) -> anyhow::Result<Libraries> {
        match self {
            Self::Server(client) => Ok(client.libraries(query)?),
            Self::File(file) => {
                let (fleet, now) =
                    file.with_labels(selected_labels(query.selector.as_ref(), None)).fleet()?;
                Ok(fleet.libraries(query, now))
            }
        }
    }

    pub(crate) fn problems(&self, selector: Option<&Selector>) -> anyhow::Result<Problems> {
        match self {
            Self::Server(client) => Ok(client.problems(selector)?),
            Self::File(file) => {
                let (fleet, now) = file.with_labels(selected_labels(selector, None)).fleet()?;
                Ok(fleet.problems(selector, now))
            }
        }
    }

    /// Every node that `filter` chooses, by id.
    pub(crate) fn nodes(&self, filter: NodeFilter) -> anyhow::Result<Inventory> {
        match self {
            Self::Server(client) => nodes_of_server(client, filter),
            Self::File(file) => nodes_of_file(file, &filter),
        }
    }

    /// The node, and the moment to judge its silence at.
    pub(crate) fn node(&self, id: &NodeId) -> anyhow::Result<(Node, Timestamp)> {
        match self {
            Self::Server(client) => Ok((client.node(id)?, clock::now())),
            Self::File(file) => {
                let inventory = file.inventory()?;
                let node = inventory.nodes.into_iter().find(|node| node.id == *id);
                let node = node.with_context(|| format!("the inventory has no node {id}"))?;
                Ok((node, clock::as_of(inventory.exported_at)))
            }
        }
    }

    /// For answers that have no warnings of their own.
    pub(crate) fn note_staleness(&self) {
        if let Self::Server(client) = self
            && let Some(age) = client.stale_for()
        {
            messages::warning(format!("the server cannot reach its database, and this is {age:?} old"));
        }
    }

    /// For commands that change the fleet, or ask what only a server knows.
    pub(crate) fn client(&self) -> anyhow::Result<&Client> {
        match self {
            Self::Server(client) => Ok(client),
            Self::File(_) => {
                bail!("this command needs a server; an inventory file is only read, and stores nothing")
            }
        }
    }
}

/// The labels that a command's selector and those of its what-if name.
pub(crate) fn selected_labels(selector: Option<&Selector>, change: Option<&WhatIf>) -> Vec<LabelKey> {
    let assumed = change.into_iter().flat_map(|change| &change.assume);
    let of_drivers = assumed.filter_map(|driver| driver.selector.as_ref());
    let selectors =
        selector.into_iter().chain(change.and_then(|change| change.drop.as_ref())).chain(of_drivers);
    selectors.flat_map(selected_label_keys).cloned().collect()
}

pub(crate) fn all_artifacts(client: &Client) -> anyhow::Result<ArtifactPage> {
    let mut all = ArtifactPage::default();
    let mut cursor = None;
    loop {
        let page = client.artifacts(cursor.as_ref())?;
        all.items.extend(page.items);
        // A cursor that does not advance would never end.
        if page.next <= cursor {
            return Ok(all);
        }
        cursor = page.next;
    }
}

fn nodes_of_server(client: &Client, mut filter: NodeFilter) -> anyhow::Result<Inventory> {
    let mut inventory = Inventory::default();
    filter.limit = Some(1000);
    loop {
        let page = client.nodes(&filter)?;
        inventory.nodes.extend(page.items);
        // A cursor that does not advance would never end.
        if page.next <= filter.cursor {
            return Ok(inventory);
        }
        filter.cursor = page.next;
    }
}

fn nodes_of_file(file: &InventoryFiles, filter: &NodeFilter) -> anyhow::Result<Inventory> {
    let mut inventory = file.with_labels(selected_labels(filter.selector.as_ref(), None)).inventory()?;
    let fleet = Fleet::from(&inventory);
    let chosen: HashSet<_> = fleet.select(filter, clock::as_of(inventory.exported_at)).collect();
    inventory.nodes.retain(|node| chosen.contains(&node.id));
    inventory.nodes.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(inventory)
}
