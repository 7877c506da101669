import t from 'tap';
import { loadConfig } from '../../lib/config/config.js';
import { CommandSessions } from '../../lib/io/command-sessions.js';
import { step } from '../../lib/machine/step.js';
import { initialState } from '../../lib/machine/waiting.js';
import { CheckpointKeeper, resumptionOf } from '../../lib/wrapper/checkpoint.js';

/** A supervisor that starts from `checkpoint`. `saved` is what it would leave for the next. */
function supervisorAfter(checkpoint) {
  const supervisor = { saved: checkpoint, warnings: [] };
  const succession = { checkpoint, commit: (saved) => (supervisor.saved = structuredClone(saved)) };
  supervisor.keeper = new CheckpointKeeper(succession, new CommandSessions(), (_, line) =>
    supervisor.warnings.push(line),
  );
  return supervisor;
}

/** Whether the machine runs the hook when it is taken up from what this keeper inherited. */
function runsPostStop({ inherited }) {
  const { policy } = loadConfig({ 'post-stop': ['exec:true'] }, {});
  const life = { ...inherited.state.life, outcome: { reason: 'Exited', exitCode: 0 }, causes: [] };
  const state = { ...initialState(policy, { ignoredSignals: [] }, 0), life };
  const { effects } = step(state, resumptionOf(inherited), { now: 0, date: 0 });
  return effects.some(({ task }) => task?.name === 'post-stop');
}

const atPostStop = () => ({
  state: { life: { phase: 'finishing', steps: ['post-stop'], hasBegunStep: true } },
  actions: [],
  sessions: [],
});

t.test('a --post-stop that was due, and had not begun, is left for the next supervisor', async (t) => {
  const { keeper, warnings } = supervisorAfter(atPostStop());
  t.ok(runsPostStop(keeper));
  t.same(warnings, []);
});

t.test('one that had begun is not, whether or not it had ended', async (t) => {
  const first = supervisorAfter(undefined);
  const successor = () => supervisorAfter({ ...first.saved, state: atPostStop().state });
  const end = first.keeper.keepAction('--post-stop');
  const during = successor();
  t.notOk(runsPostStop(during.keeper));
  t.match(during.warnings, [/--post-stop failed: it was cut off/]);
  end();
  const after = successor();
  t.notOk(runsPostStop(after.keeper));
  t.same(after.warnings, []);
});
