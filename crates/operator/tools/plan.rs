//! The macro that turns the list of tools into their modules and the enum `Plan`.

macro_rules! tools {
    ($($folder:ident::$tool:ident,)+) => {
        $(pub(crate) mod $folder;)+

        /// A call with checked arguments. Approvals store it and workers receive it, so its serialised form is fixed.
        /// Each method is explained in [`Tool`].
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "tool", content = "args", rename_all = "snake_case")]
        pub(crate) enum Plan {
            $($tool($folder::$tool),)+
        }

        impl Plan {
            fn offers() -> Vec<Offer> {
                [$($folder::$tool::offer(),)+].into_iter().flatten().collect()
            }

            pub(crate) fn tool(&self) -> &str {
                match self { $(Self::$tool(tool) => tool.judged_as(),)+ }
            }

            pub(crate) fn arguments(&self) -> Arguments {
                match self { $(Self::$tool(tool) => tool.arguments(),)+ }
            }

            pub(crate) fn effect(&self) -> Effect {
                match self { $(Self::$tool(tool) => tool.effect(),)+ }
            }

            pub(crate) fn subject(&self) -> Subject<'_> {
                match self { $(Self::$tool(tool) => tool.subject(),)+ }
            }

            pub(crate) fn refusal(&self, turn: &Turn) -> Option<Refusal> {
                match self { $(Self::$tool(tool) => tool.refusal(turn),)+ }
            }

            pub(crate) fn describe(&self) -> String {
                match self { $(Self::$tool(tool) => tool.describe(),)+ }
            }

            pub(crate) fn label(&self) -> String {
                match self { $(Self::$tool(tool) => tool.label(),)+ }
            }

            pub(crate) fn runs_on_worker(&self) -> bool {
                match self { $(Self::$tool(_) => $folder::$tool::RUNS_ON_WORKER,)+ }
            }

            pub(crate) fn can_be_turned_off(&self) -> bool {
                match self { $(Self::$tool(_) => $folder::$tool::CAN_BE_TURNED_OFF,)+ }
            }

            pub(crate) fn run<'a>(&'a self, context: Context<'a>) -> BoxFuture<'a, Result<Outcome, Failure>> {
                match self { $(Self::$tool(tool) => Box::pin(tool.run(context)),)+ }
            }
        }
    };
}

pub(super) use tools;
