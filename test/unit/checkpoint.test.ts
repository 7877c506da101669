import t from 'tap';
import { CheckpointKeeper } from '../../lib/wrapper/checkpoint.js';

/** A supervisor that starts from `checkpoint`. `saved` is what it would leave for the next. */
function supervisorAfter(checkpoint) {
  const supervisor = { saved: checkpoint, warnings: [] };
  const succession = { checkpoint, commit: (saved) => (supervisor.saved = structuredClone(saved)) };
  supervisor.keeper = new CheckpointKeeper(succession, (_, line) => supervisor.warnings.push(line));
  return supervisor;
}

const atPostStop = () => ({
  state: { life: { phase: 'finishing', steps: ['post-stop'], hasBegunStep: true } },
  actions: [],
  sessions: [],
});

t.test('a --post-stop that was due, and had not begun, is left for the next supervisor', async (t) => {
  const { keeper, warnings } = supervisorAfter(atPostStop());
  t.equal(keeper.inherited.state.life.hasBegunStep, false);
  t.same(warnings, []);
});

t.test('one that had begun is not, whether or not it had ended', async (t) => {
  const first = supervisorAfter(undefined);
  const successor = () => supervisorAfter({ ...first.saved, state: atPostStop().state });
  const end = first.keeper.keepAction('--post-stop');
  const during = successor();
  t.equal(during.keeper.inherited.state.life.hasBegunStep, true);
  t.match(during.warnings, [/--post-stop failed: it was cut off/]);
  end();
  const after = successor();
  t.equal(after.keeper.inherited.state.life.hasBegunStep, true);
  t.same(after.warnings, []);
});
