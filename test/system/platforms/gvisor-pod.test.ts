// Several containers in one gVisor sandbox. Each has a /proc of its own, and with it a boot id of its own.
import t from 'tap';
import { onPlatform } from '../../support/platforms/platform.js';

const HELPERS = '. /work/helpers.sh';
const ROLES = '--keystones job --sidecars proxy --birth-timeout 1m';

const JOB = {
  job: `exec /work/epitaph ${ROLES} -- sh -c 'wget -qO- http://127.0.0.1:8080/run.sh >/dev/null && exit 3'`,
  proxy: `exec /work/epitaph ${ROLES} --ready tcp://127.0.0.1:8080 -- httpd -f -p 127.0.0.1:8080`,
};

// Nothing in a container can kill its PID 1, so there the wrapper runs under a shell.
const KILL = {
  job: `${HELPERS}; epitaph -- sleep 1000 & cd /graveyard; await grep -q ^Ready job; await test -e .listening
    say_time killed; kill -KILL $!`,
  helper: `exec /work/epitaph --death-deps job -- sh -c '${HELPERS}
    trap "say_time signalled; exit" TERM; touch /graveyard/.listening; sleep 1000 & wait'`,
};

const argumentsOf = (containers) => Object.entries(containers).map(([name, script]) => `${name}=${script}`);
const numberAfter = (pattern, text) => Number(new RegExp(`${pattern} (\\d+)`).exec(text)?.[1]);
const exitCodeOf = (name, text) => numberAfter(`${name} \\| \\(exit`, text);

const platform = { engine: 'gvisor-pod.sh', idle: { flags: [], command: ['idle=true'] } };
const { skip, result } = await onPlatform(platform, async (run) => {
  const output = async (containers) => {
    const { stdout, stderr } = await run([], argumentsOf(containers));
    return stdout + stderr;
  };
  const [job, kill] = [await output(JOB), await output(KILL)];
  return { job, kill, hasRun: kill.includes('killed at') };
});

t.test('a job with a sidecar', { skip }, async (t) => {
  t.strictSame([exitCodeOf('job', result.job), exitCodeOf('proxy', result.job)], [3, 0], 'codes', { log: result.job });
});

t.test('a killed wrapper is noticed within a second', { skip }, async (t) => {
  const { kill: log } = result;
  const seconds = (numberAfter('signalled at', log) - numberAfter('killed at', log)) / 100;
  t.ok(seconds <= 1, `it took ${seconds} s`, { log });
  t.equal(exitCodeOf('helper', log), 0);
});
