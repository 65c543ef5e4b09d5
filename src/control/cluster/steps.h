/* The controller's own: what a cluster adds to the run of an operation. Nothing on one machine. */
#pragma once

#include "control/step.h"

/* Sets `step->foreign` unless the operation is this worker's, and the first in its queue. */
MUST_USE bool step_check_turn(struct step *step, struct transaction *tx, struct error *err);
/* With the plan: refuses what needs files that are out of reach. */
MUST_USE bool step_plan_reach(struct step *step, const struct sandbox *sandbox);
/* Before the node's calls: brings the sandbox, its capture and its template to this node. */
MUST_USE bool step_arrive(struct step *step, struct wait wait, struct error *err);
/* After them: sends a machine that has come to rest, or a capture, to the bucket. */
MUST_USE bool step_publish(struct step *step, struct wait wait, struct error *err);
/* Waits while the VMs stand still for want of a lease. False if the controller stops first. */
MUST_USE bool step_await_lease(const struct step *step);
/* Whether another worker is to go on with it, if there is one. */
bool step_wants_successor(const struct step *step);
/* Sets `step->foreign` if it has found one. */
MUST_USE bool step_record_hand_over(struct step *step, struct error *err);
/* With the end: makes the record name the new archive, and tell whether its archive is current. */
MUST_USE bool step_settle_archive(struct step *step, struct transaction *tx,
                                  struct sandbox *sandbox, struct error *err);

/* Changes the record, which is then to be stored. */
MUST_USE bool sandbox_adopt_archive(struct transaction *tx, struct sandbox *sandbox,
                                    const char *archive_id, struct error *err);
