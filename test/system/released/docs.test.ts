// What the docs and examples of commit 595b41c show goes on working.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse, parseAllDocuments } from 'yaml';
import { splitArguments } from '../../../lib/config/arguments.js';
import { loadConfig } from '../../../lib/config/config.js';
import { readSettings, unknownVariables } from '../../../lib/config/settings.js';
import { splitWords } from '../../../lib/values/words.js';
import { createPod, fixture } from '../../support/pod.js';

const cwd = fixture('samples/docs-595b41c');
const { options, kubexit, subcommands, wrappers, checks } = parse(readFileSync(join(cwd, 'interface.yaml'), 'utf8'));
const pod = createPod(t);

t.jobs = 2;

t.test('each value is taken by its flag and by its variables', async (t) => {
  for (const [option, values] of Object.entries(options)) {
    const prefixes = kubexit.includes(option) ? ['EPITAPH', 'KUBEXIT'] : ['EPITAPH'];
    const variables = prefixes.map((prefix) => `${prefix}_${option.toUpperCase().replaceAll('-', '_')}`);
    for (const value of values) {
      const readings = [
        readSettings(splitArguments([`--${option}`, value]).flags, {}),
        ...variables.map((variable) => readSettings({}, { [variable]: value })),
      ];
      t.strictSame(
        readings.map(({ sources, problems }) => [sources[option], ...problems]),
        [`--${option}`, ...variables].map((source) => [source]),
        `${option} ${value}`,
      );
    }
  }
});

t.test('the options of each wrapper go together', async (t) => {
  for (const line of wrappers) {
    const words = splitWords(line);
    const assignments = words.filter((word) => /^(EPITAPH|KUBEXIT)_/.test(word));
    const env = Object.fromEntries(assignments.map((word) => word.split(/=(.*)/)));
    const { flags, problems } = splitArguments(words.slice(assignments.length));
    t.strictSame([...problems, ...loadConfig(flags, env).problems, ...unknownVariables(env)], [], line);
  }
});

t.test('a hook gets its variables', async (t) => {
  const hook = 'exec:printenv EPITAPH_EVENT_NAME EPITAPH_EVENT_EXIT_CODE EPITAPH_EVENT_REASON';
  t.matchStrict((await pod.wrap('job', ['--post-stop', hook], ['false']).done).stderr, /^job\n1\nExited$/m);
});

t.test('each subcommand has its flags', async (t) => {
  for (const [name, flags] of Object.entries(subcommands)) {
    const offered = (await pod.run([name, '--help'])).stdout.match(/(?<=^ {2}(-\w, )?)--[a-z-]+/gm);
    const missing = flags.filter((flag) => !offered.includes(flag));
    t.strictSame(missing, [], name);
  }
});

t.test('each file of up runs the same commands', async (t) => {
  for (const { run, prints } of checks) {
    const { code, stdout, stderr } = await pod.run(run.split(' '), { cwd });
    t.strictSame({ code, stdout, stderr }, { code: 0, stdout: prints, stderr: '' }, run);
  }
});

t.test('each manifest is injected', async (t) => {
  for (const [args, name] of [
    [['job.yaml', '--keystones', 'job', '--sidecars', 'proxy'], 'job'],
    [['deployment.yaml'], 'worker'],
  ]) {
    const { code, stdout } = await pod.run(['inject', ...args, '--image', 'epitaph'], { cwd });
    t.equal(code, 0);
    const { initContainers, containers } = parseAllDocuments(stdout).at(-1).toJS().spec.template.spec;
    t.strictSame(
      containers.map((container) => container.name),
      [name],
    );
    t.equal(initContainers.find((container) => container.name === 'proxy').restartPolicy, 'Always');
  }
});

const skip = spawnSync('docker', ['compose', 'version']).status !== 0 && 'docker compose is not installed';

t.test('the compose file is injected', { skip }, async (t) => {
  const { HOME, DOCKER_CONFIG } = process.env;
  // No engine is asked for the images, so their entry points are given.
  const env = { HOME, DOCKER_CONFIG, DOCKER_HOST: `unix://${pod.dir}/no-engine` };
  const commands = ['db', 'migrate', 'app', 'worker', 'admin', 'tests'].map((name) => `--command=${name}=enter`);
  const roles = ['--keystones', 'tests', '--sidecars', 'db'];
  const args = ['inject', 'compose.yaml', ...roles, '--image', 'epitaph', ...commands];
  const { code, stdout, stderr } = await pod.run(args, { cwd, env });
  t.equal(code, 0, stderr);
  t.hasStrict(parse(stdout, { merge: true }).services.tests.environment, {
    EPITAPH_SIDECARS: 'db',
    EPITAPH_VITAL_DEPS: 'db',
  });
});
