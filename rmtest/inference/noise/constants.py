"""The constants of the default method.

Each has a source here, or a row in the ablation table of docs/accuracy.md.
"""

# Winsorising
#: Cells are winsorised at this times (n p)^(1/4) noise deviations. One cell of (n p)^(1/4)
#: deviations is about where it would get an eigenvalue of its own.
WINSOR_SHARE = 0.5
#: The limit is divided by this power of one minus a column's one-sidedness.
SKEW_POWER = 2
#: A column may be this many times as one-sided as the table's usual one, up to this.
SHARED_SKEW = 3.0
MOST_SKEW = 0.9
#: A side of a column is short up to this third absolute moment, about an exponential tail's.
SHORT_TAIL = 2.0

# Row weights
#: A row's variance is trusted at most this times (dof of a row^3 / n)^(1/4).
MOST_TRUST = 0.3
#: A quiet row is scaled up at most this far beyond the median row.
MOST_WEIGHT = 4.0
#: A balanced column's skewness correction is shrunk as if by this many more rows, and this share.
TILT_ROWS = 30
TILT_SHRINKAGE = 0.1

# The factor fit
#: A column keeps this much of one minus its leverage, which bounds a Heywood case.
LEAST_REMAINING = 0.01
#: A row with this leverage has a factor to itself, and starts again. With no weights to tame it, a
#: tenth of this is too much, and the row is left out.
LONE = 0.5
#: Iterations stop when they move less than this share of a sampling error, or after so many rounds.
TOLERANCE = 0.1
MOST_ROUNDS = 40
#: A row or column that lacks less than this share of its cells is regressed as if it had them all.
FEW_MISSING = 0.05
#: A factor is far above the noise at this many times the edge of the noise's eigenvalues.
SEPARATED = 2.0
#: Starting values and exact relations come from this many evenly spaced rows, or 2p more.
START_ROWS = 255

# Prewhitening. A lag l needs a chi-square above log(n p) + 2 log l, which is the extended BIC
# (Chen and Chen 2008). Leaving it in moves a statistic by about chi-square / n of its deviation.
#: The lags of a day of hours are fitted at most.
LONGEST_LAG = 24
#: After one lag, others are fitted only above this harm.
HARM = 0.3
#: Above this first autocorrelation, a unit root or an overlap may hide behind the factors.
PERSISTENT = 0.25
#: The rows' own coefficients may use this share of a row's degrees of freedom.
MOST_SPENT = 0.25
#: A row is dropped if the filter leaves less of it than this share of what it leaves of others.
LEAST_NEW = 0.002
#: The filter and the factors are fitted in turn at most this often.
FILTER_ROUNDS = 12
#: Sorted groups of at least this many rows are told from serial dependence.
ROWS_PER_COMPONENT = 16
#: A first slope within this over n of 1 is a unit root, if it is also this near. The first is
#: about the 10% point of Dickey and Fuller's n (1 - slope).
UNIT_ROOT = 10
NEAR_ROOT = 0.02
#: A column may be a random walk if its F ratio between the root of n stretches of rows is above
#: this, which that of an autoregression of 0.8 is not.
WALK = 10
#: A cosine stands out in a column at this times log(n p) times the mean square. The largest of
#: n p Gaussian ones is near 2.
PEAK = 3
#: A column wanders if its first autocorrelation is above this once the others are known. Two equal
#: measures of one persistent factor, with independent noise, stay below it.
WANDERING = 0.5
#: An autoregression this long, of short-range dependence, marks overlapping sums.
OVERLAP_ORDER = 8

# Draws
#: After prewhitening, signs are flipped in runs of n to this power.
RUN_POWER = 0.4
#: Draws are recoloured up to this multiple of the last significant lag.
RECOLOURED_REACH = 1.5
#: Each regressor and factor hides some of the rows' dependence. With n cells a column, it leaves an
#: error of variance this over n^2 in their correlations, which many columns take for a component.
MISFIT = 0.05
#: The normalisation is fitted to the n rows, and now and then errs by more than the draws show. So
#: below 1% a p-value falls no faster than the statistic to the power of minus this times n.
TAIL_INDEX = 0.2
#: Without row weights, one row can decide the Marchenko-Pastur distance however many there are.
UNWEIGHTED_TAIL_INDEX = 10
#: Where common volatility is to be detected, a row's variance may still differ by this share of
#: the mean, beyond twice the scatter of a draw's. Standardised sparse columns make it differ so.
UNEVEN_ROWS = 0.5
#: A limit law stands in for the draws above this many cells, if the variances of the Gram matrix's
#: entries differ by less than this share. Up to this side it is Wishart's, and then Tracy-Widom's.
LIMIT_CELLS = 300_000
MOST_UNEVEN = 0.1
LIMIT_SIDE = 100

# The count
#: A step that is jumped to speaks for those before it if it rejects at this share of the level.
CLEAR = 0.2
#: A step after the first takes at most this many draws, since there may be many such steps.
LATER_DRAWS = 199

#: A test that leaves the correlations free fits the components this far beyond the noise's edge.
STRONG = 1.5

# What is set aside. These are definitions.
#: A column is computed if the others leave less than EXACT of its variance, as rounding does, and
#: less than APART of what is left of any other combination. That takes SPARE_ROWS more rows than
#: columns. Rows repeat by more than chance if that has a probability below APART.
EXACT = 1e-3
APART = 1e-2
SPARE_ROWS = 8
#: Fewer columns than this are taken for markers only when the user says so.
LEAST_MARKERS = 100
#: A row with this many times the median row's noise is left out of the reported variances.
OUTLYING = 5.0

#: What single precision can tell from zero, in a ratio of deviations or a leverage.
PRECISION = 1e-4
