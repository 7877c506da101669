// What an app can notice of its wrapper. Each script is PID 1 of a namespace, with the wrapper's words in "$@".
// epitaph must give what no wrapper gives. Where every init falls short of that, it may give what tini or dumb-init does.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { createPod, epitaph, needs, needsInit, needsNamespaces, needsProgram } from '../support/pod.js';

const OTHER_INITS = [
  ['tini', '-s', '--'],
  ['dumb-init', '--'],
];

/** The title, the script, the file `app` that it wraps, and what is printed with no wrapper. */
const AS_WITH_NO_WRAPPER = [
  [
    'what the app leaves unread of stdin is there for the next reader',
    'printf "a\\nb\\n" | { "$@" sh app; cat; }',
    'read line',
    'b',
  ],
  ['a script with no #! line runs', 'chmod +x app; "$@" ./app', 'echo ran', 'ran'],
  [
    'output can be sent to /proc/1/fd/1',
    '(exec >out; exec unshare -pf --mount-proc "$@" sh app); cat out',
    'echo logged >/proc/1/fd/1',
    'logged',
  ],
  [
    "/proc/1/environ holds the app's variables",
    'export GIVEN=yes; exec "$@" sh app',
    'grep -az ^GIVEN /proc/1/environ | tr -d "\\0"',
    'GIVEN=yes',
  ],
  [
    'the app has no child that it did not start',
    '"$@" sh app',
    'read children </proc/$$/task/$$/children; echo "[$children]"',
    '[]',
  ],
  [
    'a process that the shell started before its exec is left alone',
    `sh -c 'sleep 1000 >&- & echo $! >pid; exec "$@" sh app' sh "$@"; grep State /proc/$(cat pid)/status | tr -d '\\t' | grep -c '[RSD] ('`,
    ':',
    '1',
  ],
  [
    "a filter that the shell started before its exec gets all of the app's output",
    `mkfifo pipe; wc -l <pipe & "$@" sh app >pipe; wait`,
    'seq 20000',
    '20000',
  ],
  ['no process has the name node', 'exec "$@" sh app', 'pgrep -c node', '0'],
  ['the app outlives its own kill -KILL -1', 'exec "$@" sh app', 'kill -KILL -1; sleep 0.5; echo alive', 'alive'],
];

const AS_UNDER_OTHER_INITS = [
  ['how many processes match the app in pgrep -f', 'exec "$@" sh app unique-word', 'pgrep -fc "unique-[w]ord"', '1'],
  [
    'a lock that the app has closed',
    '(flock 9; exec "$@" sh app) 9>lock',
    'exec 9>&-; flock -n lock echo free || echo held',
    'free',
  ],
  [
    'the app starts a session',
    '"$@" python3 app',
    'import os\ntry: os.setsid(); print("ok")\nexcept OSError: print("refused")',
    'ok',
  ],
];

async function outputOf(t, wrapper, script, app) {
  const pod = createPod(t);
  writeFileSync(join(pod.dir, 'app'), `${app}\n`);
  writeFileSync(join(pod.dir, 'script'), `${script}\n`);
  // With a graveyard in its environment, a wrapper would be no plain init.
  const options = { isolated: true, env: { EPITAPH_GRAVEYARD: undefined } };
  return (await pod.spawn(['sh', 'script', ...wrapper], options).done).stdout.trim();
}

const WRAPPERS = {
  'plain init': [...epitaph, '--'],
  'named wrapper': [...epitaph, '--graveyard', 'graveyard', '--name', 'wrapped', '--'],
};
const needed = [needsInit, needsNamespaces, needsProgram('pgrep')];

t.jobs = 2;

for (const [title, script, app, bare] of AS_WITH_NO_WRAPPER) {
  t.test(title, needs(...needed), async (t) => {
    for (const [label, wrapper] of Object.entries({ 'no wrapper': [], ...WRAPPERS })) {
      t.equal(await outputOf(t, wrapper, script, app), bare, label);
    }
  });
}

for (const [title, script, app, bare] of AS_UNDER_OTHER_INITS) {
  t.test(title, needs(...needed, ...['tini', 'dumb-init', 'python3'].map(needsProgram)), async (t) => {
    const acceptable = await Promise.all([[], ...OTHER_INITS].map((wrapper) => outputOf(t, wrapper, script, app)));
    t.equal(acceptable[0], bare, 'no wrapper');
    for (const [label, wrapper] of Object.entries(WRAPPERS)) {
      const output = await outputOf(t, wrapper, script, app);
      t.ok(acceptable.includes(output), `${label}: ${output} is one of ${acceptable.join(', ')}`);
    }
  });
}
