//! The simulator, which the server's benchmark relies on.

use std::collections::HashSet;
use std::time::Duration;

use gpufleet_simulator::{Node, Simulator};

use crate::harness::{ADMIN, Server};

#[tokio::main(flavor = "current_thread")]
async fn simulate(server: &Server) -> gpufleet_simulator::Activity {
    let address = server.url.trim_start_matches("http://").parse().unwrap();
    let mut fleet = Simulator::start(address, Some(ADMIN), 7, 128).await.unwrap();
    fleet.live(Duration::from_millis(200), 2, 0.25).await.unwrap()
}

#[test]
fn a_seeded_fleet_enrols_upgrades_and_churns() {
    assert_eq!(Node::new(7, 3).report(), Node::new(7, 3).report());
    assert_ne!(Node::new(7, 3).report(), Node::new(8, 3).report());

    let server = Server::with_tokens(&[]);
    let done = simulate(&server);
    assert_eq!(done.heartbeats, 256);
    assert_eq!(done.upgrades + done.replacements, 64);
    assert_eq!(server.node_count(), 128);
    let count = |kind| server.sql(&format!("SELECT count(*) FROM node_history WHERE message LIKE '{kind}%'"));
    assert_eq!(count("driver 5"), done.upgrades.to_string());
    assert_eq!(count("retired"), done.replacements.to_string());
    assert!(done.replacements > 0);
    let uuids = server.sql("SELECT jsonb_path_query(report, '$.devices[*].uuid') FROM reports");
    assert_eq!(uuids.lines().count(), uuids.lines().collect::<HashSet<_>>().len());
}
