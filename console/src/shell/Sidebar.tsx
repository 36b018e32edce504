import { hrefOf } from "../lib/route";
import logo from "./logo.svg";
import { type Page, PAGES } from "./pages";
import { useSession } from "./session";
import { SignOut } from "./SignOut";
import { chooseTheme, storedTheme } from "./theme";

interface Props {
  current?: string;
  waiting: number;
  onSkip: () => void;
}

export function Sidebar({ current, waiting, onSkip }: Props) {
  const { admin, tenant } = useSession();
  const offered = PAGES.filter((page) => !page.beneath && (admin || !page.adminOnly));
  const linkTo = ({ name, title }: Page) => (
    <a key={name} href={hrefOf(name)} aria-current={name === current ? "page" : undefined}>
      {title}
      {name === "approvals" && waiting > 0 && <span className="count">{waiting}</span>}
    </a>
  );
  return (
    <header className="sidebar">
      <button className="skip" onClick={onSkip}>
        Skip to the content
      </button>
      <span className="brand">
        <img src={logo} alt="" /> Carrel
      </span>
      <nav aria-label="Pages">
        {offered.filter((page) => !page.setup).map(linkTo)}
        <span className="nav-group">Setup</span>
        {offered.filter((page) => page.setup).map(linkTo)}
      </nav>
      <div className="account">
        <span className="muted">{admin ? "Admin" : `Tenant ${tenant}`}</span>
        <select
          aria-label="Theme"
          defaultValue={storedTheme()}
          onChange={(event) => chooseTheme(event.target.value)}
        >
          <option value="system">Auto</option>
          <option value="light">Light</option>
          <option value="dark">Dark</option>
        </select>
        <SignOut />
      </div>
    </header>
  );
}
