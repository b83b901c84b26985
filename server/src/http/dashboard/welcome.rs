//! What an empty fleet shows: how to add a node.

use maud::{Markup, html};

use super::parts::{copyable, server};
use super::visit::Visit;

pub(super) fn steps(Visit { has_tokens, links, .. }: &Visit) -> Markup {
    let to_server = html! { " --server \"" (server()) "\"" };
    html! {
        header.title { h1 { "No nodes yet" } }
        p.lead { "Add one, and this page says which CUDA toolkit, targets and PTX to build for it." }
        div.ways {
            section.card {
                h2 { "Run the agent on a GPU host" }
                @if *has_tokens {
                    p { "With the admin token in " code { "GPUFLEET_ADMIN_TOKEN" } ", make a token for agents:" }
                    (copyable("the token command", &html! { "gpufleet token create --role enrol" (to_server) }))
                    p { "Then, on each host, with that token in " code { "GPUFLEET_TOKEN" } ":" }
                    (copyable("the agent command", &html! { "gpufleet-agent run" (to_server) " --state-dir ~/.local/state/gpufleet" }))
                } @else {
                    p { "It reports the driver, GPUs and libraries, and needs no root and no toolkit." }
                    (copyable("the agent command", &html! { "gpufleet-agent run" (to_server) }))
                    p.muted {
                        "Without tokens, this server accepts reports only from its own machine. For other hosts, start it with "
                        code { "GPUFLEET_ADMIN_TOKEN" } " and " code { "--listen" } "."
                    }
                }
            }
            section.card {
                h2 { "Or import the inventory that you have" }
                p {
                    "From nvidia-smi, Kubernetes, Slurm, rocminfo or a spreadsheet"
                    @if *has_tokens { ", with the admin token in " code { "GPUFLEET_TOKEN" } }
                    ":"
                }
                (copyable("the Kubernetes command", &html! { "kubectl get nodes -o json | gpufleet import -" (to_server) }))
                (copyable("the file command", &html! { "gpufleet import nodes.csv" (to_server) }))
            }
        }
        p.pager { a.button href=(links.root()) { "Reload" } }
    }
}
