// Holds what the page is showing, and joins the views to the conversations and the bridge.

import { listAgents, serviceName, usage } from "./api.js";
import { Conversations } from "./conversations.js";
import { byId, fill, ignoreSecondClicks } from "./dom.js";
import { exportJson, exportMarkdown } from "./export.js";
import { hasKey, onSignOut } from "./key.js";
import { Runner } from "./runner.js";
import { isRunning } from "./turn.js";
import { budgetLine, renewal } from "./views/budget.js";
import { Composer } from "./views/composer.js";
import { showConnect } from "./views/connect.js";
import { drawBanners, drawHeader } from "./views/header.js";
import { askForKey } from "./views/key.js";
import { drawSidebar } from "./views/sidebar.js";
import { announce, followingTheEnd, scrollToEnd, turnView } from "./views/thread.js";
import { locked, welcome } from "./views/welcome.js";

const POLL_MS = 5000;

const page = {
  agents: [],
  problem: null,
  usage: null,
  loaded: false,
  name: "",
  conversation: undefined,
};
const conversations = new Conversations();
const runner = new Runner(conversations, ended);
const composer = new Composer(send, () => conversations.stop(page.conversation), refreshUsage);

// A conversation outlives its agent, which may have left agents.yaml.
const agentName = () => page.conversation?.agent ?? (page.name || page.agents[0]?.name);
const currentAgent = () => page.agents.find((agent) => agent.name === agentName());
const needsKey = () => page.problem?.code === "unauthorized";

const actions = {
  say: (message) => send({ message, images: [], files: [], ...composer.choices }),
  retry: () => act(() => runner.retry(page.conversation, composer.choices)),
  edit: (turn) => composer.restore(turn),
  decide: (approve) => act(() => runner.decide(page.conversation, approve)),
};

function send(question) {
  if (!page.conversation) {
    page.conversation = conversations.create(agentName(), question);
    history.pushState(null, "", `#/conversation/${page.conversation.id}`);
  }
  if (!isRunning(page.conversation)) act(() => runner.send(page.conversation, question));
}

// The button that was pressed is about to go, and would take the focus with it.
function act(work) {
  work();
  draw();
  scrollToEnd();
  composer.focus();
}

function ended(conversation, turn) {
  if (conversation === page.conversation) announce(turn);
  if (turn.error) refresh(); // it may show why, or that a key is needed
  refreshUsage();
}

function show(conversation, name) {
  Object.assign(page, { conversation, name });
  if (conversation?.turns.length) composer.choices = conversation.turns.at(-1);
  // They were opened for the conversation that was on show.
  byId("export-dialog").close();
  byId("delete-dialog").close();
}

function draw() {
  if (page.conversation && !conversations.get(page.conversation.id)) {
    show(undefined, page.conversation.agent); // it was deleted
    history.replaceState(null, "", `#/agent/${page.name}`);
  }
  const { conversation } = page;
  const agent = currentAgent();
  byId("open-key").hidden = !hasKey() && !needsKey();
  byId("budget").textContent = budgetLine(page.usage);
  drawSidebar(page.agents, conversations.newestFirst, agent, conversation);
  drawHeader(agent, conversation);
  followingTheEnd(() => {
    const missing = page.loaded && !page.problem && !agent;
    const [bridge, storage] = [page.problem, conversations.problem];
    drawBanners({ agent, missing, bridge, storage, renewal: renewal(page.usage) });
    composer.draw(agent, isRunning(conversation));
    fill(byId("thread"), content(agent, conversation));
  });
}

function content(agent, conversation) {
  if (conversation) {
    const live = (turn) => (agent && turn === conversation.turns.at(-1) ? actions : null);
    const speaker = agent ?? { name: conversation.agent, title: conversation.agent };
    return conversation.turns.map((turn) => turnView(turn, speaker, live(turn)));
  }
  if (needsKey()) return locked(enterKey);
  return agent && welcome(agent, actions.say);
}

let frame;

function drawSoon() {
  frame ??= requestAnimationFrame(() => {
    frame = undefined;
    draw();
  });
}

async function navigate() {
  const { hash } = location;
  const [, kind, name] = hash.split("/");
  const conversation = kind === "conversation" ? conversations.get(name) : undefined;
  if (conversation) await conversations.open(conversation);
  if (hash !== location.hash) return;
  show(conversation, kind === "agent" ? name : "");
  draw();
  if (conversation) scrollToEnd();
  else byId("scroller").scrollTop = 0;
  composer.focus();
  refreshUsage(); // each conversation has its own context, and a budget may go by that
}

async function refresh() {
  try {
    page.agents = (await listAgents()).map((agent, position) => ({ ...agent, position }));
    page.problem = null;
  } catch (error) {
    // A browser opens six connections to a host, for all its tabs, and each running turn holds
    // one. So the request may never have left.
    if (error.code === "silent" && (await conversations.anyRunning())) return;
    page.problem = error;
  }
  page.loaded = true;
  if (needsKey()) {
    page.agents = [];
    enterKey();
  }
  draw();
}

async function refreshUsage() {
  const spent = hasKey() && (await usage(composer.choices.context));
  page.usage = hasKey() ? spent : null; // it may have been signed out meanwhile
  drawSoon();
}

async function keyChanged() {
  await Promise.all([refresh(), refreshUsage()]);
  composer.focus();
}

const enterKey = () => askForKey(keyChanged);

async function poll() {
  if (!document.hidden && !needsKey()) {
    await refresh();
    if (page.usage?.limits) await refreshUsage(); // other clients may spend with the same key
  }
  setTimeout(poll, POLL_MS);
}

const CLICKS = {
  skip: () => byId("message").focus(),
  new: () => (location.hash = `#/agent/${agentName()}`),
  "open-key": enterKey,
  "open-connect": () => showConnect(currentAgent()?.name, hasKey() || needsKey()),
  "open-export": () => byId("export-dialog").showModal(),
  "export-json": () => exportJson(page.conversation),
  "export-markdown": () => exportMarkdown(page.conversation),
  "open-delete": () => byId("delete-dialog").showModal(),
  delete: () => conversations.delete(page.conversation),
};
for (const [id, listener] of Object.entries(CLICKS)) byId(id).addEventListener("click", listener);
conversations.addEventListener("change", drawSoon);
addEventListener("hashchange", navigate);
onSignOut(keyChanged);
ignoreSecondClicks();

serviceName().then(
  (name) => (document.title = byId("service").textContent = name),
  () => {}, // `refresh` reports the same failure
);
await conversations.load();
await navigate();
await refresh();
composer.focus();
setTimeout(poll, POLL_MS);
