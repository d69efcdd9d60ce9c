//! What an expression refers to, found without its variables' values.

use std::collections::BTreeSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::{Context, ExecutionError, IdedExpr};

/// A macro that is understood is gone after parsing. One of these that is left has a form that the library lacks.
const MACROS: [&str; 9] =
    ["all", "exists", "exists_one", "existsOne", "map", "filter", "bind", "transformList", "transformMap"];

/// The variables that an expression uses.
#[derive(Default)]
pub struct References {
    /// Each variable with the fields that are selected from it, one within the other.
    pub paths: BTreeSet<Vec<String>>,
    /// Those of them that are tested for being equal to a literal string.
    pub compared_with_text: BTreeSet<Vec<String>>,
    /// Why a call fails whenever it is reached, such as `duration('14d')`.
    pub doomed_call: Option<String>,
}

impl References {
    /// Fails if the expression calls a function that `context` lacks.
    pub(crate) fn of(expression: &IdedExpr, context: &Context) -> Result<Self, String> {
        let mut walk = Walk { context, bound: Vec::new(), found: Self::default() };
        walk.visit(expression)?;
        Ok(walk.found)
    }

    /// Whether the value may depend on this field of this variable.
    pub fn may_read(&self, variable: &str, field: &str) -> bool {
        self.paths.iter().any(|path| path[0] == variable && path.get(1).is_none_or(|it| it == field))
    }
}

struct Walk<'a> {
    context: &'a Context<'a, 'a>,
    /// The variables of the macros around the part that is being visited.
    bound: Vec<&'a str>,
    found: References,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, expression: &'a IdedExpr) -> Result<(), String> {
        if let Some(path) = path(expression) {
            self.note(path);
            return Ok(());
        }
        match &expression.expr {
            Expr::Select(select) => self.visit(&select.operand)?,
            Expr::Call(call) => self.visit_call(call)?,
            Expr::Comprehension(loop_) => {
                self.visit(&loop_.iter_range)?;
                self.visit(&loop_.accu_init)?;
                let outer = self.bound.len();
                self.bound.extend([&*loop_.iter_var, &*loop_.accu_var]);
                [&loop_.loop_cond, &loop_.loop_step, &loop_.result].into_iter().try_for_each(|it| self.visit(it))?;
                self.bound.truncate(outer);
            }
            Expr::List(list) => list.elements.iter().try_for_each(|element| self.visit(element))?,
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        self.visit(&entry.key)?;
                        self.visit(&entry.value)?;
                    }
                }
            }
            Expr::Ident(_) | Expr::Struct(_) | Expr::Literal(_) | Expr::Unspecified => {}
        }
        Ok(())
    }

    fn visit_call(&mut self, call: &'a CallExpr) -> Result<(), String> {
        let name = &call.func_name;
        let is_operator = !name.starts_with(char::is_alphabetic);
        let library = call.target.as_deref().filter(|target| matches!(target.expr, Expr::Ident(_)));
        // In `math.abs(x)`, `math` is no variable.
        if !library.is_some_and(|library| self.exists(name, Some(library))) {
            let any_receiver = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
            if !is_operator && !self.exists(name, call.target.as_ref().map(|_| &any_receiver)) {
                return Err(match MACROS.contains(&name.as_str()) {
                    true => format!("this form of `{name}` is not supported"),
                    false => format!("there is no function `{name}`"),
                });
            }
            call.target.iter().try_for_each(|target| self.visit(target))?;
        }
        if let [IdedExpr { expr: Expr::Literal(LiteralValue::String(_)), .. }] = &call.args[..] {
            self.try_out(call);
        }
        if let ("_==_" | "_!=_", [left, IdedExpr { expr: Expr::Literal(LiteralValue::String(_)), .. }]) =
            (&**name, &call.args[..])
        {
            self.found.compared_with_text.extend(path(left));
        }
        call.args.iter().try_for_each(|argument| self.visit(argument))
    }

    /// Makes a call that parses its only argument, which is a literal.
    fn try_out(&mut self, call: &CallExpr) {
        let (example, target) = match call.func_name.as_str() {
            "duration" => ("such as '90s' or '336h'; the longest unit is h", None),
            "timestamp" => ("such as '2030-01-01T00:00:00Z'", None),
            // The pattern is tried on itself.
            "matches" => ("that is a regular expression", call.args.first().cloned().map(Box::new)),
            _ => return,
        };
        let trial = IdedExpr { id: 0, expr: Expr::Call(CallExpr { target, ..call.clone() }) };
        if self.context.resolve(&trial).is_err() {
            self.found.doomed_call.get_or_insert(format!("`{}` needs a text {example}", call.func_name));
        }
    }

    /// The library does not list its functions. But one that exists fails differently when it gets no arguments.
    fn exists(&self, function: &str, target: Option<&IdedExpr>) -> bool {
        let call = CallExpr { func_name: function.into(), target: target.cloned().map(Box::new), args: Vec::new() };
        self.resolves(Expr::Call(call))
    }

    fn resolves(&self, expr: Expr) -> bool {
        !matches!(self.context.resolve(&IdedExpr { id: 0, expr }), Err(ExecutionError::UndeclaredReference(_)))
    }

    fn note(&mut self, path: Vec<String>) {
        let is_type = || self.context.get_variable(&*path[0]).is_none() && self.resolves(Expr::Ident(path[0].clone()));
        if !self.bound.contains(&path[0].as_str()) && !is_type() {
            self.found.paths.insert(path);
        }
    }
}

/// The names in `a.b.c`. None for any other expression.
fn path(expression: &IdedExpr) -> Option<Vec<String>> {
    match &expression.expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) => Some([path(&select.operand)?, vec![select.field.clone()]].concat()),
        _ => None,
    }
}
