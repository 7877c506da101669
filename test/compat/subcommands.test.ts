// The flags and exit codes of the subcommands. inject and up have files of their own.
import { existsSync } from 'node:fs';
import t from 'tap';
import { form } from '../fixtures/pod.js';
import { BOTH, createMixedPod, flagsIn, released, releasedHelp } from './fixtures/versions.js';

const HERE = '--graveyard elsewhere --run-id r1';

/** Arguments, the exit code, and what stdout holds. They run in turn, beside a ready `app` and an ended `failed`. */
const CALLS = {
  status: [
    [`${HERE}`, 0, /app +ready/],
    [`${HERE} --json`, 0, /^\[\{.*"name":"app"/],
    ['--graveyard missing', 1],
    [`${HERE} --json --watch`, undefined, /^\[\{.*"name":"app".*\]\n/],
  ],
  wait: [
    [`app failed:exited ${HERE} --pod-name p --namespace n --log-level debug --log-format json`, 0],
    [`absent ${HERE} --timeout 0`, 124],
    [`failed:succeeded ${HERE}`, 125],
    ['app:sleepy', 2],
  ],
  notify: [
    [`mark ${HERE} --to app --parallelism 1 --timeout 1m --json`, 0, /"success":true/],
    [`undeclared ${HERE}`, 1],
  ],
  stop: [
    [`absent ${HERE}`, 1],
    [`app failed ${HERE} --timeout 1m`, 0],
  ],
  install: [
    ['packed/', 0],
    ['unpacked/tool --unpacked', 0],
  ],
};

t.jobs = 2;

t.test('every released subcommand and flag is called', async (t) => {
  const subcommands = /^Commands:\n(.*?)\n\n/ms.exec(releasedHelp())[1].match(/(?<=^ {2})\w+/gm);
  t.strictSame([...Object.keys(CALLS), 'inject', 'up'].sort(), subcommands.sort());
  for (const [subcommand, calls] of Object.entries(CALLS)) {
    const used = new Set(calls.flatMap(([args]) => args.match(/(?<=--)[a-z-]+/g) ?? []));
    t.strictSame([...used].sort(), [...flagsIn(releasedHelp(subcommand)).keys()].sort(), subcommand);
  }
});

for (const version of BOTH) {
  t.test(version.label, async (t) => {
    const pod = createMixedPod(t);
    const here = HERE.split(' ');
    pod.wrap(released, 'app', [...here, '--notifier', 'mark=exec:true']);
    await pod.wrap(released, 'failed', here, ['false']).done;
    await pod.run(released, ['wait', 'app', ...here]);
    const env = { EPITAPH_GRAVEYARD: 'elsewhere', EPITAPH_RUN_ID: 'r1' };
    t.has(await pod.run(version, ['wait', 'app', '--timeout=0'], { env }), { code: 0 }, 'by variables');

    const canInstall = version === released || form === 'executable';
    for (const [subcommand, calls] of Object.entries(CALLS)) {
      if (subcommand === 'install' && !canInstall) return;
      for (const [args, code, output = ''] of calls) {
        const call = pod.start(version, [subcommand, ...args.split(' ')]);
        if (code === undefined) await call.prints(output);
        else t.equal(await call.code, code, `${subcommand} ${args}`);
        t.match(call.stdout, output);
      }
    }
    t.ok(existsSync(pod.path('unpacked/epitaph.parts')));
    for (const copy of ['packed/epitaph', 'unpacked/tool']) {
      t.has(await pod.wrap({ command: [pod.path(copy)] }, 'job', [], ['echo', 'ran']).done, { stdout: 'ran\n' }, copy);
    }
  });
}
