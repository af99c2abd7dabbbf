/* Tuning for classes. Features are first sought by least squares on a column of 0 and 1 for each
 * output, which is quick. Penalties and the width are then settled by the held-out log loss of real
 * logistic fits. */
#pragma once

#include "proto/shape/tune/search.h"

struct ClassSearch {
    ColumnSpec *target; /* borrowed */
    RowBlock labelled;  /* the search's rows, with their classes */
    Forest *forests;    /* for each scored fold, grown without it; empty unless trees are learned */
    double linear_lambda; /* on the linear terms; 0 until the linear fit has been refitted */
};

/* A class that lies mostly in one fold, as in sorted rows or a single episode, would be judged by a
 * fit that hardly knows it. This cuts its rows into consecutive blocks of their own. */
void search_share_out_classes(Search *search);
/* Gives the search's targets and rows their stand-ins, and sets its `classes`. */
void search_begin_classes(Search *search);
/* Takes any search. */
void search_end_classes(Search *search);

/* From a least-squares candidate to the best logistic one nearby, whose `rmse` is its log loss. A
 * candidate with no dense and no sparse columns is the linear fit, and comes first. */
bool search_refit_classes(const Search *search, Candidate *candidate, Error *error);
/* The log loss of predicting how common each class is. */
double search_class_shares(const Search *search);
