import type { ComponentType } from "react";

import { ApprovalsPage } from "../approvals/ApprovalsPage";
import { ConversationPage } from "../conversation/ConversationPage";
import { ConversationsPage } from "../conversations/ConversationsPage";
import { OverviewPage } from "../overview/OverviewPage";
import { BundlesPage } from "../setup/BundlesPage";
import { EnvironmentPage } from "../setup/EnvironmentPage";
import { EnvironmentsPage } from "../setup/EnvironmentsPage";
import { ImagesPage } from "../setup/ImagesPage";
import { SecretsPage } from "../setup/SecretsPage";
import { TokensPage } from "../setup/TokensPage";

export interface Page {
  name: string;
  title: string;
  View: ComponentType;
  /** The page whose link stands for this one, which has none of its own. */
  beneath?: string;
  adminOnly?: boolean;
  setup?: boolean;
}

export const PAGES: Page[] = [
  { name: "conversations", title: "Conversations", View: ConversationsPage },
  { name: "conversation", title: "Conversation", View: ConversationPage, beneath: "conversations" },
  { name: "approvals", title: "Approvals", View: ApprovalsPage },
  { name: "overview", title: "Overview", View: OverviewPage, adminOnly: true },
  { name: "environments", title: "Environments", View: EnvironmentsPage, setup: true },
  {
    name: "environment",
    title: "Environment",
    View: EnvironmentPage,
    beneath: "environments",
    adminOnly: true,
  },
  { name: "images", title: "Images", View: ImagesPage, setup: true, adminOnly: true },
  { name: "bundles", title: "Bundles", View: BundlesPage, setup: true, adminOnly: true },
  { name: "tokens", title: "Tokens", View: TokensPage, setup: true, adminOnly: true },
  { name: "secrets", title: "Secrets", View: SecretsPage, setup: true, adminOnly: true },
];
