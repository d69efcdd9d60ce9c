//! The dependency graph for Mermaid and Graphviz. An arrow leads from a service to one that waits for it.
//!
//! To keep a whole platform readable, an arrow that others imply is left out, a class is a node of its own, and the
//! services without any arrow stand in a grid.

use std::collections::{BTreeMap, BTreeSet};

use shturval_api::Service;
use shturval_util::text;

use super::state::State;
use crate::cli::inventory::ByName;
use crate::cli::output::Colour;

/// Of the grid.
const COLUMNS: usize = 4;
/// In bytes. The name of a dependency or a class may be any text.
const MAX_LABEL: usize = 100;
/// Mermaid's own spacing makes a platform three screens tall, with its arrows behind its boxes.
const MERMAID_SPACING: &str =
    r#"%%{init: {"flowchart": {"nodeSpacing": 10, "rankSpacing": 140, "padding": 6, "wrappingWidth": 400}}}%%"#;
/// Each look with its fill and its border.
const LOOKS: [(&str, &str, &str); 5] = [
    ("ready", "#d9f2dd", "#2e7d32"),
    ("waiting", "#fff3c4", "#b58900"),
    ("failing", "#fbd9d9", "#c62828"),
    ("idle", "#eeeeee", "#8a8a8a"),
    ("role", "#dde8fb", "#3566b8"),
];

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Node<'a> {
    Service(&'a str),
    Class(&'a str),
}

/// Services and classes, with what waits for what.
pub struct Graph<'a> {
    states: BTreeMap<&'a str, &'a State>,
    /// Each node with those that it waits for.
    needs: BTreeMap<Node<'a>, BTreeSet<Node<'a>>>,
}

impl<'a> Graph<'a> {
    /// With `focus`, only that service, all that it waits for, and all that waits for it.
    pub fn new(services: &'a ByName<Service>, states: &'a [State], focus: Option<&'a str>) -> Self {
        let mut needs = BTreeMap::<_, BTreeSet<_>>::new();
        for service in services.values() {
            let named = service.spec.dependency.iter().map(|name| Node::Service(name));
            let own: BTreeSet<_> = named.chain(service.spec.dependencyclass.iter().map(|it| Node::Class(it))).collect();
            own.iter().for_each(|need| _ = needs.entry(*need).or_default());
            needs.insert(Node::Service(service.name()), own);
        }
        for service in services.values() {
            let providers = needs.get_mut(&Node::Class(&service.spec.serviceclass));
            providers.map(|providers| providers.insert(Node::Service(service.name())));
        }
        let mut graph = Self { states: states.iter().map(|state| (&*state.name, state)).collect(), needs };
        if let Some(focus) = focus.map(Node::Service) {
            let is_related = |node: &Node<'a>| graph.waits(*node, focus, false) || graph.waits(focus, *node, false);
            let related: BTreeSet<_> = graph.needs.keys().copied().filter(is_related).chain([focus]).collect();
            graph.needs.retain(|node, _| related.contains(node));
            graph.needs.values_mut().for_each(|needs| needs.retain(|need| related.contains(need)));
        }
        for (need, node) in graph.arrows().into_iter().filter(|(_, node)| matches!(node, Node::Service(_))) {
            graph.needs.entry(node).or_default().remove(&need);
            if !graph.waits(node, need, true) {
                graph.needs.entry(node).or_default().insert(need);
            }
        }
        graph
    }

    /// Whether `from` waits for `to`, directly or not. It does not do so `for_sure` through a class with a choice.
    fn waits(&self, from: Node<'a>, to: Node<'a>, for_sure: bool) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![from]);
        while let Some(node) = pending.pop() {
            let is_choice = |needs: &&BTreeSet<_>| for_sure && matches!(node, Node::Class(_)) && needs.len() > 1;
            let needs = self.needs.get(&node).filter(|needs| !is_choice(needs));
            pending.extend(needs.into_iter().flatten().filter(|need| seen.insert(**need)));
        }
        seen.contains(&to)
    }

    fn arrows(&self) -> Vec<(Node<'a>, Node<'a>)> {
        self.needs.iter().flat_map(|(node, needs)| needs.iter().map(|need| (*need, *node))).collect()
    }

    /// The nodes with an arrow, and those without.
    fn by_connection(&self) -> (Vec<Node<'a>>, Vec<Node<'a>>) {
        let connected: BTreeSet<_> = self.arrows().into_iter().flat_map(|(from, to)| [from, to]).collect();
        self.needs.keys().partition(|node| connected.contains(node))
    }

    /// In the order of a walk from the busiest node. Mermaid goes by that order, and would cross far more arrows.
    fn neighbours_together(&self, mut pending: Vec<Node<'a>>) -> Vec<Node<'a>> {
        let mut neighbours = BTreeMap::<_, Vec<_>>::new();
        for (from, to) in self.arrows() {
            neighbours.entry(from).or_default().push(to);
            neighbours.entry(to).or_default().push(from);
        }
        pending.sort_by_key(|node| neighbours[node].len());
        let mut walk = Vec::new();
        while let Some(node) = pending.pop() {
            if !walk.contains(&node) {
                walk.push(node);
                let mut next = neighbours[&node].clone();
                next.sort_by_key(|node| neighbours[node].len());
                pending.extend(next.into_iter().rev());
            }
        }
        walk
    }

    /// Users' text is never an identifier.
    fn id(&self, node: &Node<'a>) -> String {
        format!("n{}", self.needs.range(..node).count())
    }

    /// The lines of its label, and the name of its look.
    fn appearance(&self, node: &Node<'a>) -> (Vec<String>, &'static str) {
        let (name, remark, look) = match *node {
            Node::Class(class) if self.needs[node].is_empty() => (class, Some("no provider"), "failing"),
            Node::Class(class) => (class, None, "role"),
            Node::Service(name) => match self.states.get(name).map(|state| (state.colour(), &*state.reason)) {
                None => (name, Some("no such service"), "failing"),
                Some((Colour::Green, _)) => (name, None, "ready"),
                Some((Colour::Yellow, reason)) => (name, Some(reason), "waiting"),
                Some((Colour::Red, reason)) => (name, Some(reason), "failing"),
                Some((Colour::Dim, reason)) => (name, Some(reason), "idle"),
            },
        };
        ([name].into_iter().chain(remark).map(|line| text::one_line(line, MAX_LABEL)).collect(), look)
    }

    /// A Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let escape = |it: char| {
            if it.is_alphanumeric() || " -.".contains(it) { it.into() } else { format!("#{};", u32::from(it)) }
        };
        let declare = |node: &Node<'a>| {
            let (lines, look) = self.appearance(node);
            let label =
                lines.iter().map(|line| line.chars().map(escape).collect::<String>()).collect::<Vec<_>>().join(": ");
            let (open, close) = if matches!(node, Node::Class(_)) { ("{{", "}}") } else { ("(", ")") };
            format!("{}{open}\"{}\"{close}:::{look}", self.id(node), if label.is_empty() { " " } else { &label })
        };
        let (connected, alone) = self.by_connection();
        let (connected, mut arrows) = (self.neighbours_together(connected), self.arrows());
        arrows.sort_by_cached_key(|(from, to)| [from, to].map(|end| connected.iter().position(|node| node == end)));
        let mut lines: Vec<_> = [MERMAID_SPACING.into()].into_iter().chain(connected.iter().map(declare)).collect();
        let arrow = |(from, to): &(Node<'a>, Node<'a>)| {
            format!("{} {} {}", self.id(from), if matches!(to, Node::Class(_)) { "-.->" } else { "-->" }, self.id(to))
        };
        lines.extend(arrows.iter().map(arrow));
        lines.extend(alone.chunks(COLUMNS).map(|row| row.iter().map(declare).collect::<Vec<_>>().join(" ~~~ ")));
        let used = LOOKS.iter().filter(|(look, ..)| self.needs.keys().any(|node| self.appearance(node).1 == *look));
        lines
            .extend(used.map(|(look, fill, border)| format!("classDef {look} fill:{fill},stroke:{border},color:#000")));
        lines.iter().fold("flowchart LR\n".into(), |text, line| text + "  " + line + "\n")
    }

    /// A graph in Graphviz's language.
    pub fn dot(&self) -> String {
        let declare = |node: &Node<'a>| {
            let (lines, look) = self.appearance(node);
            let escape = |line: &String| line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
            let label = lines.iter().map(escape).collect::<Vec<_>>().join("\\n");
            let (_, fill, border) = LOOKS.into_iter().find(|it| it.0 == look).unwrap_or_default();
            let shape = if matches!(node, Node::Class(_)) { ", shape=hexagon, style=filled" } else { "" };
            format!("{} [label=\"{label}\", fillcolor=\"{fill}\", color=\"{border}\"{shape}]", self.id(node))
        };
        let mut lines = vec![
            "graph [rankdir=LR, nodesep=0.15, ranksep=0.7]".to_owned(),
            "node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=11, height=0.3]".into(),
            "edge [color=\"#666666\", arrowsize=0.7]".into(),
        ];
        lines.extend(self.needs.keys().map(declare));
        let arrow = |(from, to): &(Node<'a>, Node<'a>)| {
            let style = if matches!(to, Node::Class(_)) { " [style=dashed]" } else { "" };
            format!("{} -> {}{style}", self.id(from), self.id(to))
        };
        lines.extend(self.arrows().iter().map(arrow));
        let row =
            |row: &[Node<'a>]| row.iter().map(|it| self.id(it)).collect::<Vec<_>>().join(" -> ") + " [style=invis]";
        lines.extend(self.by_connection().1.chunks(COLUMNS).filter(|row| row.len() > 1).map(row));
        lines.iter().fold("digraph services {\n".to_owned(), |text, line| text + "  " + line + "\n") + "}\n"
    }
}
