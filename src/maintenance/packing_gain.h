/*
 * packing_gain.h
 *	  Estimating from a sample how small a segment would be if it were repacked.
 */
#ifndef TOPICS_PACKING_GAIN_H
#define TOPICS_PACKING_GAIN_H

#include "maintenance/segment_state.h"

/* The share of its bytes that would be left, from 0 to 1.  It may be the active one. */
extern double share_after_packing(const SegmentStates *states, int segment);

#endif
